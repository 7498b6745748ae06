# It logs about 120 KiB a second, which the kubelet rotates.
while sleep 0.5; do
	head -c 30000 /dev/urandom | base64
done
