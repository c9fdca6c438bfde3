// Package admin serves a live status page for an [adaptive.Runtime].
//
// Mount [Handler] at any path, on a port that only operators reach. It ignores
// the path, so it needs no [net/http.StripPrefix]:
//
//	GET  PATH               the page, which loads nothing from anywhere else
//	GET  PATH?format=json   the status that the page shows
//	POST PATH               force a breaker or the degradation level for a while
//
// The handler is read-only unless [Config.Authorize] is set, and refuses
// requests that another site's page makes. docs/admin.md describes the JSON.
package admin
