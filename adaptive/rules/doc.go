// Package rules reads a runtime's settings from YAML or JSON, and changes them
// while it runs.
//
//	version: 1
//	guards:
//	  api:
//	    rate: 5000/s
//	    quotas:
//	      - name: per-user
//	        key: header:X-User
//	        rate: 100/min
//
// A rule file fills [adaptive.Config]: each key is a field's name in snake case.
// It is laid over the configuration given in code. What the file writes wins,
// field by field, and everything else stays as the code has it, functions
// included. Guards, features and quotas are matched by name, routes by pattern.
//
// [Watch] keeps a runtime in step with a file, and the package etcdrules with a
// key in etcd. For any other source, give each new text to a [Reloader]. Rules
// apply as a whole or not at all, and a mistake is an [*Error] that lists every
// problem with its line.
package rules
