// Package grpcguard puts an [adaptive.Guard] in front of a gRPC server or client.
//
// Give [UnaryServerInterceptor] and [StreamServerInterceptor] an inbound guard,
// and [UnaryClientInterceptor] and [StreamClientInterceptor] an outbound one.
// The zero [Config] and [ClientConfig] are safe in production.
//
// A call that is over a quota ends with ResourceExhausted, and one that is shed
// or meets an open breaker with Unavailable. A server says when to come back in
// the trailer grpc-retry-pushback-ms, and a client's retries honour it.
//
// A call's priority travels in the metadata under [PriorityKey], and counts only
// from [Config.TrustedCallers]. Calls to the standard health service
// pass at once, and are neither counted nor sampled.
package grpcguard
