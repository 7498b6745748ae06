# A load, a rest, and then transactions with a VACUUM FULL now and then.
export PGDATA=/data/db PGHOST=/data PGDATABASE=postgres
initdb --no-sync --locale=C >/dev/null
pg_ctl --wait start -o '-k /data -c listen_addresses= -c max_wal_size=128MB -c dynamic_shared_memory_type=mmap'
[ -z "$LEAK" ] || psql -c "select pg_create_physical_replication_slot('forgotten', true)"
pgbench --initialize --quiet --scale 25
sleep 60
while :; do
	pgbench --no-vacuum --rate 40 --time 150
	psql -c 'vacuum full'
	sleep 20
done
