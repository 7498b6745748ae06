package kubelet

// sign is what one check of the kubelet's process showed.
type sign int

const (
	// signNone is a machine with no trace of a kubelet.
	signNone sign = iota
	signRunning
	signAbsent
	// signStopped is a process that is there but does not run, as after SIGSTOP or in a frozen cgroup.
	signStopped
)

// Checks are a second apart. They are counted and not timed, so that a pause of the agent or of the
// whole machine is not held against the kubelet.
const (
	// checksToFail is longer than a restart takes; systemd's own delay is 10 s under kubeadm.
	checksToFail = 30
	// checksToRecover keeps a kubelet that crashes as it starts from passing as alive.
	checksToRecover = 5
)

// liveness turns a series of signs into a Health.
type liveness struct {
	health Health
	// bad counts the bad signs since the last recovery, and good the latest run of good ones.
	bad, good int
}

// after returns the liveness after one more check. A kubelet in a crash loop that runs for 3 checks and is gone for 10
// never clears bad, and so is Dead in its third round. It is Alive again after 5 good checks in a row.
func (l liveness) after(s sign) liveness {
	switch s {
	case signNone:
	case signRunning:
		l.good++
		if l.good >= checksToRecover {
			l.bad = 0
		}
		// A kubelet that has no verdict yet is Alive at once. Only one that was Dead or Frozen must first recover.
		if l.health == HealthUnknown || l.bad == 0 {
			l.health = HealthAlive
		}
	case signAbsent, signStopped:
		l.good = 0
		l.bad++
		if l.bad >= checksToFail {
			l.health = map[sign]Health{signAbsent: HealthDead, signStopped: HealthFrozen}[s]
		}
	}
	return l
}
