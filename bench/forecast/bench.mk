BENCHES += bench-forecast
.PHONY: bench-forecast traces

# The score lies beside the agent's own packages, whose alarms it runs.
bench-forecast:
	go test -tags bench -count 1 -v -timeout 20m -run TestScore ./agent -publish

traces: lab workloads
	go test -tags bench -count 1 -v -timeout 40m -run TestRecord ./bench/forecast
