# Values are replaced. Their history is compacted every few minutes, and the file then defragmented.
# A request can take longer than the usual 5 s on an emulated processor.
export ETCDCTL_COMMAND_TIMEOUT=60s ETCDCTL_DIAL_TIMEOUT=60s
etcd --data-dir /data/db --snapshot-count 200 --quota-backend-bytes 8000000000 2>/dev/null &
until etcdctl endpoint health; do sleep 1; done
while sleep 1; do
	revision=$(head -c $((200000 + RANDOM * 8)) /dev/urandom | base64 | etcdctl put key$((RANDOM % 50)) -w fields | sed -n 's/"Revision" : //p')
	# A client tries again after a timeout. Only an etcd that takes nothing any more has failed.
	if [ -z "$revision" ]; then
		[ $((failures += 1)) -lt 5 ]
		continue
	fi
	failures=0
	if [ -z "$LEAK" ] && [ $((revision % 200)) = 0 ]; then
		etcdctl compact --physical "$revision" && etcdctl defrag || echo "The next round will compact it."
	fi
done
