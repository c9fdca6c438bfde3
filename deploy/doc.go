// Package deploy holds a Grafana dashboard and Prometheus alert rules for the
// metrics of package [github.com/spillway-go/spillway/adaptive/metrics], and the
// tests that run them against a real Prometheus. It has no API.
package deploy
