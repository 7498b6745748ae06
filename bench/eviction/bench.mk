BENCHES += bench-eviction
.PHONY: bench-eviction bin/filler

bin/filler:
	go build -o $@ ./bench/eviction/filler

# Empty EVICTION_RESULTS to start afresh. EVICTION_FLAGS may hold -runs, -only, -nodes and -waves.
EVICTION_RESULTS ?= /var/tmp/plimsoll-bench/eviction
bench-eviction: lab workloads bin/filler
	bench/eviction/virtual.sh $(EVICTION_RESULTS)
	go test -tags bench -count 1 -v -timeout 3h ./bench/eviction -publish -results $(EVICTION_RESULTS) $(EVICTION_FLAGS)
