# It logs to a file at an uneven pace, and logrotate looks at that once a minute.
printf '/data/app.log {\nsize 20M\nrotate 3\ncompress\ncompresscmd /bin/gzip\ndelaycompress\nsu app app\n}\n' >logrotate.conf
chmod 600 logrotate.conf
while :; do
	pace=$((100000 + RANDOM * 10))
	for second in $(seq 60); do
		head -c $pace /dev/urandom | base64 >>app.log
		sleep 1
	done
	[ "$LEAK" ] || logrotate --state state logrotate.conf
done
