version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - errorlint
  - funlen
  - gocognit
  - gocritic
  - intrange
  - misspell
  - nilerr
  - nilnil
  - revive
  - unconvert
  - usestdlibvars
  settings:
    funlen: {lines: 90, statements: 60}
    gocognit: {min-complexity: 30}
    errcheck:
      exclude-functions: [os.RemoveAll]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kourier/kourier]
