version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gochecknoinits
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # The four parts know nothing of each other; they meet only in adaptive.
        parts:
          files: ["**/limiter/*.go", "**/breaker/*.go", "**/sampler/*.go", "**/degrade/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/spillway-go/spillway/internal]
          deny:
            - {pkg: github.com/spillway-go/spillway, desc: a part imports only internal packages}
        stores:
          files: ["**/limiter/*/**", "!$test"]
          list-mode: lax
          allow: [github.com/spillway-go/spillway/internal, github.com/spillway-go/spillway/limiter]
          deny:
            - {pkg: github.com/spillway-go/spillway, desc: a store imports only limiter and internal packages}
        control:
          files: ["**/adaptive/internal/control/*.go", "!$test"]
          list-mode: strict
          allow: [fmt$, math$, slices$, time$, github.com/spillway-go/spillway/sampler$]
        # A program that imports only adaptive and httpguard links none of these.
        light:
          files: ["**/adaptive/*.go", "**/adaptive/httpguard/*.go", "**/limiter/*.go", "**/breaker/*.go", "**/sampler/*.go", "**/degrade/*.go", "!$test"]
          deny:
            - {pkg: google.golang.org/grpc, desc: belongs in grpcguard}
            - {pkg: github.com/redis, desc: belongs in redislimit}
            - {pkg: go.etcd.io, desc: belongs in etcdlimit}
            - {pkg: go.yaml.in, desc: belongs in rules}
            - {pkg: github.com/prometheus, desc: belongs in metrics}

formatters:
  enable: [gofmt, goimports]
