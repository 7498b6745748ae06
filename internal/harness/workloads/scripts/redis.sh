# The same keys are set again and again, so the append-only log doubles and is then rewritten.
redis-server --dir /data --appendonly yes --save '' --auto-aof-rewrite-percentage $((LEAK ? 0 : 100)) &
until redis-cli ping; do sleep 1; done
# The load generator now and then gives up while the server is well.
while sleep 1; do
	redis-benchmark -q -t set -c 1 -P 20 -n $((100 + RANDOM % 200)) -r 10000 -d 4096 >/dev/null || redis-cli ping
done
