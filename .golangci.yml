version: "2"
run:
  build-tags: [manual]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocritic
    - gosec
    - intrange
    - lll
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
    - zerologlint
  settings:
    errcheck:
      exclude-functions:
        # Text goes to a buffer or to stderr, and files that are written are closed with a check.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (*os.File).Close
        - (*os.Root).Close
    exhaustive:
      default-signifies-exhaustive: true
    gosec:
      excludes:
        - G117 # Profiles and backups exist to hold secrets.
        - G204 # Running commands is the product.
        - G304 # So is reading the files that an operator names.
        - G703 # Likewise.
        - G404 # Orders and jitter need no secrecy; secrets come from crypto/rand.
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/brine/brine]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
