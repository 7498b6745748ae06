package kubelet

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

func read(t *testing.T, tree map[string]string, args string) (settings, error) {
	t.Helper()
	root := testenv.WriteTree(t, tree)
	return readSettings(files{view: stats.Host{Root: root}, cwd: "/etc"}, parseFlags(strings.Fields(args)))
}

func defaultsWith(signal, value string) map[string]string {
	hard := defaultHard()
	if hard[signal] = value; value == "" {
		delete(hard, signal)
	}
	return hard
}

func TestHardThresholdsFollowTheKubeletsPrecedence(t *testing.T) {
	const one = "evictionHard: {nodefs.available: 7%}\n"
	for name, c := range map[string]struct {
		tree map[string]string
		args string
		want map[string]string
	}{
		"no config":           {nil, "--v 2", nil},
		"silent config":       {map[string]string{"etc/k": "kind: KubeletConfiguration"}, "--config k", defaultHard()},
		"one drops the rest":  {map[string]string{"k": one}, "--config=/k", map[string]string{"nodefs.available": "7%"}},
		"empty drops all":     {map[string]string{"k": "evictionHard: {}"}, "--config=/k", nil},
		"merged":              {map[string]string{"k": one + "mergeDefaultEvictionSettings: true"}, "--config=/k", defaultsWith("nodefs.available", "7%")},
		"flag replaces":       {map[string]string{"k": one}, "--config=/k --eviction_hard=a<1 --eviction-hard b<2,c<3", map[string]string{"a": "1", "b": "2", "c": "3"}},
		"empty flag replaces": {map[string]string{"k": one}, "--eviction-hard= --config=/k", nil},
		"drop-ins in order": {map[string]string{
			"k": "", "d/10.conf": one, "d/20/a.conf": "evictionHard: {nodefs.available: 8%}", "d/30.conf.bak": one,
		}, "--config=/k --config-dir=/d", defaultsWith("nodefs.available", "8%")},
		"null for the whole map": {map[string]string{"k": one, "d/a.conf": "evictionHard:\n"}, "--config=/k --config-dir=/d", nil},
		"null in a drop-in":      {map[string]string{"k": "", "d/a.conf": "evictionHard: {imagefs.available: null}"}, "--config=/k --config-dir=/d", defaultsWith("imagefs.available", "")},
	} {
		got, err := read(t, c.tree, c.args)
		if diff := cmp.Diff(c.want, got.EvictionHard, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

var spellings = []string{
	"evictionHard:\n  nodefs.available: \"500\"\npodLogsDir: /logs\n",
	"\ufeff# comment\r\n---\r\nevictionHard:\r\n  nodefs.available: 500 # bytes\r\npodLogsDir: /logs\r\nfuture: [1, {a: b}]\r\n",
	"\ufeff{\r\n\t\"evictionHard\": {\"nodefs.available\": \"500\"},\r\n\t\"podLogsDir\": \"\\/logs\", \"maxPods\": \"odd\"\r\n}",
}

func TestEverySpellingOfAConfigReadsTheSame(t *testing.T) {
	want := settings{EvictionHard: map[string]string{"nodefs.available": "500"}, PodLogsDir: "/logs"}
	for _, content := range spellings {
		got, err := parseSettings([]byte(content))
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(settings{})); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", content, err, diff)
		}
	}
}

func TestABrokenConfigIsNamedAndTheFlagsStillCount(t *testing.T) {
	got, err := read(t, map[string]string{"k": "evictionHard: ["}, "--config=/k --eviction-hard=nodefs.available<3%")
	if err == nil || !strings.Contains(err.Error(), `"/k"`) || got.EvictionHard["nodefs.available"] != "3%" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFlagsFile(t *testing.T) {
	f := parseFlagsFile("# --root-dir=/no\n--root-dir ${SNAP_COMMON}/kubelet\r\n--eviction-hard=\"a<1,b<2\"\n", []string{"SNAP_COMMON=/snap"})
	if pairs, _ := f.pairs("eviction-hard", "<"); f.last("root-dir") != "/snap/kubelet" || pairs["b"] != "2" {
		t.Errorf("got %v", f)
	}
}

func TestWhereImageCleanUpStarts(t *testing.T) {
	for config, want := range map[string]int64{"": 15, "imageGCHighThresholdPercent: 70": 30, "imageGCHighThresholdPercent: 100": 0} {
		s, err := parseSettings([]byte(config))
		if got := parseEviction(s).ImageCleanUpFreePercent; err != nil || got != want {
			t.Errorf("with %q it starts at %d%% free: %v", config, got, err)
		}
	}
}

func FuzzAFlagOverridesAnyConfig(f *testing.F) {
	for _, content := range spellings {
		f.Add(content, "--eviction-hard=a<1\n--config")
	}
	f.Fuzz(func(t *testing.T, content, flagsFile string) {
		var s settings
		dropIn, _ := parseSettings([]byte(content))
		s.merge(dropIn)
		s.override(parseFlagsFile(flagsFile+"\n--eviction-hard=nodefs.available<$LINE", []string{"LINE=3%"}))
		if s.EvictionHard["nodefs.available"] != "3%" || s.PodLogsDir != dropIn.PodLogsDir {
			t.Errorf("got %+v from %+v", s, dropIn)
		}
	})
}

func FuzzThresholdsAreUsableOrNamed(f *testing.F) {
	f.Add("10%", "1Gi", "1m30s", "500Mi")
	f.Add("2E", "100%", "-1s", "2E")
	f.Add("plenty", "1Gi", "1s", "0")
	f.Fuzz(func(t *testing.T, hard, soft, grace, reclaim string) {
		const signal, capacity = "nodefs.available", 1 << 40
		of := func(value string) map[string]string { return map[string]string{signal: value} }
		e := parseEviction(settings{EvictionHard: of(hard), EvictionSoft: of(soft), EvictionSoftGracePeriod: of(grace), EvictionMinimumReclaim: of(reclaim)})
		if complete := len(e.Hard)+len(e.Soft)+len(e.MinimumReclaim) == 3; complete != (e.Invalid == nil) {
			t.Errorf("a setting was lost in silence, or blamed and kept: %+v", e)
		}
		if level := e.Hard[signal].Of(capacity); level < 0 || level+e.MinimumReclaim[signal].Of(capacity) < level || e.SoftGracePeriod[signal] < 0 {
			t.Errorf("got %+v", e)
		}
	})
}

func TestLiveness(t *testing.T) {
	type run struct {
		sign   sign
		checks int
	}
	for name, c := range map[string]struct {
		runs []run
		want Health
	}{
		"no kubelet":       {[]run{{signNone, 100}}, HealthUnknown},
		"a quick restart":  {[]run{{signRunning, 1}, {signAbsent, 25}}, HealthAlive},
		"two restarts":     {[]run{{signRunning, 1}, {signAbsent, 25}, {signRunning, 10}, {signAbsent, 25}}, HealthAlive},
		"dead":             {[]run{{signRunning, 9}, {signAbsent, 30}}, HealthDead},
		"frozen":           {[]run{{signRunning, 9}, {signStopped, 30}}, HealthFrozen},
		"a crash loop":     {[]run{{signAbsent, 20}, {signRunning, 1}, {signAbsent, 20}, {signRunning, 1}}, HealthDead},
		"back for a while": {[]run{{signAbsent, 40}, {signRunning, 5}}, HealthAlive},
	} {
		var p liveness
		for _, r := range c.runs {
			for range r.checks {
				p = p.after(r.sign)
			}
		}
		if p.health != c.want {
			t.Errorf("%s: got %q, want %q", name, p.health, c.want)
		}
	}
}

func FuzzLogFolder(f *testing.F) {
	f.Add("shop_db-0_0a1b")
	f.Add("a__c")
	f.Fuzz(func(t *testing.T, name string) {
		if pod, ok := ParseLogFolder(name); ok && (pod.UID == "" || pod.Namespace+"_"+pod.Name+"_"+pod.UID != name) {
			t.Errorf("got %+v", pod)
		}
	})
}

func TestANullInADropInUnsetsAValue(t *testing.T) {
	got, err := read(t, map[string]string{
		"k": "podLogsDir: /logs\nimageGCHighThresholdPercent: 60\nimageMinimumGCAge: 1h", "d/a.conf": "podLogsDir:\nimageGCHighThresholdPercent: null",
	}, "--config=/k --config-dir=/d")
	if err != nil || got.PodLogsDir != "" || got.ImageGCHighThresholdPercent != nil || got.ImageMinimumGCAge != "1h" {
		t.Errorf("got %+v, %v; want only the age", got, err)
	}
}
