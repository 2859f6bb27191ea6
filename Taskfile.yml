version: '3'

tasks:
  build:
    desc: Build the four commands, static, into bin/
    env: {CGO_ENABLED: '0'}
    # The tag drops a debug page of gRPC whose templates keep the linker from dropping unused methods.
    cmd: go build -trimpath -tags grpcnotrace -o bin/ ./cmd/...

  package:
    desc: Build static binaries and .deb and .rpm packages into dist/; name platforms after -- to build only those
    cmd: packaging/build {{.CLI_ARGS}}

  test:
    desc: Run every test
    cmd: go test ./...

  hosts:
    desc: Install the packages on containers that boot systemd, and patch them; it needs root, and what .ci/run installs
    vars:
      DIR: {sh: 'echo "${XDG_CACHE_HOME:-$HOME/.cache}/brine-hosts"'}
    cmds:
      - integration/testdata/hosts/prepare {{.DIR}}
      - go test ./integration -count 1 -run '^TestHost' -hosts {{.DIR}} {{.CLI_ARGS}}

  compatibility:
    desc: Check the exported API against the latest release, and upgrade a cluster of that release during a batch
    cmd: .ci/compatibility

  race:
    desc: Run the tests, and the commands that they start, under the race detector
    # The engines start no goroutine, so here their own tests would only take the cores from the rest.
    cmd: go test -race -timeout 20m $(go list ./... | grep -v -e /brine/batch -e /internal/core)

  race-short:
    desc: The same in a few minutes, with only the tests on real processes that cross a failover, a relay or a tunnel
    cmds:
      - go test -race $(go list ./... | grep -v -e /brine/batch -e /internal/core -e '/integration$')
      - go test -race ./integration -run 'Leader|Relay|LostSite|Squid|CAIsReplaced|PeopleHave|Backup'

  lint:
    desc: Compile, vet and lint all code
    cmds:
      - go build ./...
      - go vet ./...
      - golangci-lint run
      - tsgo -p orchestrator/internal/web/dashboard # The types of the scripts, from their comments.
      - go mod tidy -diff

  cross:
    desc: Check that everything builds for the other platforms
    env: {CGO_ENABLED: '0', GOARCH: arm64}
    cmds:
      - GOOS=linux go build ./...
      - GOOS=darwin go build ./...

  simulate:
    desc: Run the simulations on many more seeds than the tests do
    cmd: go test ./orchestrator/internal/core -run 'Simulation($|Of)' -v -timeout 0 -seeds {{.SEEDS | default 100000}}

  chaos:
    desc: Kill, freeze, slow down and cut off real masters and minions at random, and replace disks, for minutes
    cmd: go test ./integration -run Chaos -v -timeout 0 -chaos {{.TIME | default "5m"}}

  fuzz:
    desc: Fuzz the parsers, a minute each
    cmds:
      - go test ./batch/target -run '^$' -fuzz FuzzParse -fuzztime 1m
      - go test ./batch/target -run '^$' -fuzz FuzzRange -fuzztime 1m
      - go test ./batch -run '^$' -fuzz FuzzNormalizing -fuzztime 1m
      - go test ./batch/document -run '^$' -fuzz FuzzDecodeYieldsJSON -fuzztime 1m
      - go test ./batch/document -run '^$' -fuzz FuzzSplit -fuzztime 1m
      - go test ./orchestrator/internal/calendar -run '^$' -fuzz . -fuzztime 1m
      - go test ./orchestrator/internal/core/catalog -run '^$' -fuzz . -fuzztime 1m
      - go test ./orchestrator/internal/web/saltapi -run '^$' -fuzz . -fuzztime 1m
      - go test ./minion -run '^$' -fuzz FuzzCommentNamesNoMaster -fuzztime 1m
      - go test ./minion/internal/ledger -run '^$' -fuzz FuzzDamagedLedger -fuzztime 1m
      - go test ./minion/internal/grains -run '^$' -fuzz FuzzQuotedValues -fuzztime 1m
      - go test ./minion/internal/grains -run '^$' -fuzz FuzzAnyFiles -fuzztime 1m
      - go test ./minion/internal/functions -run '^$' -fuzz FuzzReadShebang -fuzztime 1m
      - go test ./minion/internal/packages -run '^$' -fuzz FuzzOutputs -fuzztime 1m
      - go test ./minion/internal/archive -run '^$' -fuzz FuzzEntries -fuzztime 1m
      - go test ./bus -run '^$' -fuzz FuzzProxys -fuzztime 1m
      - go test ./bus -run '^$' -fuzz FuzzCodecIs -fuzztime 1m
      - go test ./bus/client -run '^$' -fuzz FuzzOffer -fuzztime 1m
      - go test ./cmd/brine/internal/cli -run '^$' -fuzz FuzzPins -fuzztime 1m

  bench:
    desc: Measure Brine beside its yardsticks; name suites after -- to run only those
    cmd: go run ./integration/bench {{.CLI_ARGS}}
