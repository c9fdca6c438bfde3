// Package httpguard puts [net/http] servers and clients under an [adaptive.Guard].
//
// [Protect] guards a server in one line. [Handler] and [Middleware] do so with a
// guard of your own, and a [Config] that says who sent a request and how much it
// matters. A request over its quota gets 429 and one that is shed gets 503, both
// with Retry-After.
//
// [Transport] and [PerHostTransport] guard the calls of an [http.Client], with
// the policy's timeout and retries, and pass each call's priority on to the next
// service.
//
// Both directions judge a call by its status; see [StatusError]. Streams hold no
// slot and are not taken for slow calls.
package httpguard
