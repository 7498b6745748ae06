# A build with debugging symbols, which is archived, kept for a while and cleaned away.
while :; do
	mkdir build$((build += 1))
	cd build$build
	for unit in $(seq 60); do
		seq $((50 + RANDOM % 100)) | sed "s/.*/int table${unit}_&[4096] = {&}; int at${unit}_&(int i) { return table${unit}_&[i] * &; }/" >$unit.c
		gcc -g -pipe -ffreestanding -c $unit.c
		sleep 0.5
	done
	/usr/bin/ar rc all.a ./*.o
	cd ..
	sleep $((30 + RANDOM % 60))
	[ "$LEAK" ] || rm -r build$build
done
