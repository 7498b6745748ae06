# A job of a build farm: it unpacks 30,000 small files, works for a while and removes them.
mkdir source
head -c 6000000 /dev/urandom | base64 | (cd source && awk '{ file = int(NR / 106); print > file; if (NR % 106 == 105) close(file) }')
tar -cf source.tar source
rm -r source
while :; do
	job=job$((count += 1))
	for folder in $(seq 30); do
		mkdir -p $job/$folder
		tar -xf source.tar -C $job/$folder
	done
	sleep $((60 + RANDOM % 60))
	[ "$LEAK" ] || rm -r $job
	sleep $((30 + RANDOM % 60))
done
