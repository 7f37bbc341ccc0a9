# Set KOURIER_TOOLS to a folder that already holds the programs in third_party/README.md to fetch nothing.
KOURIER_TOOLS ?= $(CURDIR)/.tools
export KOURIER_TOOLS
export KOURIER_BINARY := $(CURDIR)/bin/kourier

INSTALL := third_party/install.sh "$(KOURIER_TOOLS)"
UNIT := ./cmd/... ./internal/... ./pkg/...
FUZZ_TIME ?= 10m
SOAK_TIME ?= 10m
EDGE_BENCHMARKS := Siege
DIST ?= dist
# What is written or stored for this commit must keep working; see CONTRIBUTING.md.
RELEASED := 6699d4be64c1b0b7fba8e414c8c43f4ab2094a6c

.PHONY: build run test test-unit test-e2e lint generate fuzz fuzz-properties released soak bench bench-edge dist licenses tools serving-programs

# With the release's flags, so that the two share what is compiled.
build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/kourier ./examples/backend

run: build
	@$(INSTALL) envoy
	@examples/run.sh bin/kourier bin/backend "$(KOURIER_TOOLS)/envoy"

test: tools test-unit test-e2e

test-unit:
	go test -race $(UNIT)

# One suite at a time: each has an API server of its own.
test-e2e: tools build serving-programs
	go test -count=1 -p 1 -parallel 4 -timeout 30m ./test/...

tools:
	@$(INSTALL) docker-registry envoy envoy-1.36 envoy-1.37 etcd helm kube-apiserver kube-controller-manager kube-scheduler kubectl oauth2-proxy promtool

# The first compile of Knative Serving takes minutes, which would count against go test's timeout. Go caches the result.
serving-programs:
	cd test/serving/programs && for name in activator autoscaler controller queue webhook; do \
		go tool -n knative.dev/serving/cmd/$$name >/dev/null || exit; \
	done

# The released commit's files and binary, in bin/released.
released: bin/released/$(RELEASED)
	cd bin/released && CGO_ENABLED=0 go build -trimpath -buildvcs=false -o kourier ./cmd/kourier

bin/released/$(RELEASED):
	rm -rf bin/released && mkdir -p bin/released
	git archive --output bin/released/files.tar $(RELEASED)
	tar -xf bin/released/files.tar -C bin/released
	mv bin/released/files.tar $@

lint:
	@$(INSTALL) golangci-lint
	go vet ./...
	"$(KOURIER_TOOLS)/golangci-lint" run
	go run ./hack/licenses | diff third_party/licenses.md - || { echo 'Run make licenses'; exit 1; }

# Rewrites the golden files, the reference pages and the ConfigMap's example.
generate: licenses
	UPDATE_GOLDEN=1 go test -count=1 $(UNIT)

licenses:
	page=$$(go run ./hack/licenses) && echo "$$page" >third_party/licenses.md

# make dist IMAGE=registry.example.com/kourier:v1.0.0 [VERSION=v1.0.0] [PLATFORMS=linux/arm64,...]
dist:
	go run ./hack/dist -image "$(IMAGE)" -version "$(VERSION)" -out "$(DIST)" $(if $(PLATFORMS),-platforms "$(PLATFORMS)")

fuzz: fuzz-properties
	go test -run '^$$' -fuzz FuzzTranslate -fuzztime $(FUZZ_TIME) -fuzzminimizetime 10x ./pkg/generator
	go test -run '^$$' -fuzz FuzzLoad -fuzztime $(FUZZ_TIME) -fuzzminimizetime 10x ./pkg/config
	go test -run '^$$' -fuzz FuzzDecode -fuzztime $(FUZZ_TIME) -fuzzminimizetime 10x ./internal/source/files

# make test runs these on one fixed seed. A failure prints the seed that repeats it.
fuzz-properties:
	hack/fresh-seeds.sh $(FUZZ_TIME)

soak: tools build
	go test -count=1 -timeout 0 -v ./test/soak -args -duration $(SOAK_TIME) $(SOAK_FLAGS)

bench: tools build
	go test -count=1 -timeout 0 -v -run '^$$' -bench . -skip '$(EDGE_BENCHMARKS)' -benchtime 1x ./test/bench $(BENCH_FLAGS)

bench-edge: tools build
	go test -count=1 -timeout 0 -v -run '^$$' -bench '$(EDGE_BENCHMARKS)' -benchtime 1x ./test/bench $(BENCH_FLAGS)
