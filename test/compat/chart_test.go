package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

const chart = repo + "/deploy/chart"

// chartBase turns on the parts of the chart that other values tune.
var chartBase = []string{
	`eviction.mode="enforce"`, `observer.enabled=true`, `observer.lifecycleHook={"name":"hook","region":"eu-west-1"}`, `tls.secretName="tls"`,
	`podMonitor.enabled=true`, `prometheusRule.enabled=true`, `dashboard.enabled=true`,
}

// chartSettings are each tried on top of chartBase. Add to them, and change none.
var chartSettings = []string{
	`image.repository="example.com/p"`, `image.tag="t"`, `image.pullPolicy="Always"`, `image.pullPolicy="Never"`,
	`image.pullPolicy="IfNotPresent"`, `image.pullSecrets=["s"]`, `createNamespace=true`,
	`distribution="k3s"`, `distribution="k0s"`, `distribution="microk8s"`, `distribution="rke2"`, `distribution="talos"`, `kubeletRoot="/k"`,
	`conditions="detector"`, `conditions="agent"`, `stuckAfter="1h1.5m"`, `logFormat="json"`, `logFormat="text"`,
	`eviction.mode="off"`, `eviction.mode="observe"`, `eviction.hard="nodefs.available<10 Gi"`, `eviction.margin="2gi"`, `eviction.namespaces=["shop"]`,
	`agent.extraArgs=["--probe-fuse"]`, `agent.resources={"requests":{"cpu":"7"}}`, `agent.resources={"limits":{"memory":"7Gi"}}`,
	`agent.nodeSelector={"a":"b"}`, `agent.tolerations=[{"key":"a"}]`, `agent.podAnnotations={"a":"b"}`,
	`observer={"enabled":false}`, `observer.protectLabel="a=b"`, `observer.protectAnnotation="a=b"`,
	`observer.lifecycleHook.name="other"`, `observer.lifecycleHook.region="us-east-2"`, `observer.lifecycleHook.deadline="7m"`,
	`observer.serviceAccountAnnotations={"a":"b"}`, `observer.extraArgs=["--hold-percent=7"]`,
	`observer.resources={"requests":{"cpu":"7"}}`, `observer.resources={"limits":{"memory":"7Gi"}}`,
	`observer.nodeSelector={"a":"b"}`, `observer.tolerations=[{"key":"a"}]`,
	`tls.secretName=""`, `tls.secretName="other"`, `tls.serverName="other"`, `tls.clientSecretName="other"`,
	`admissionPolicy.enabled=false`, `cleanup.enabled=false`,
	`podMonitor.enabled=false`, `podMonitor.interval="7s"`, `podMonitor.labels={"a":"b"}`,
	`prometheusRule.enabled=false`, `prometheusRule.labels={"a":"b"}`, `prometheusRule.docsURL="https://example.com/docs"`,
	`dashboard.enabled=false`, `dashboard.labels={"a":"b"}`, `global={"a":"b"}`,
	`distribution="openshift"`, `kubeletConfigz=true`, `hostWalk=false`, `stateDir=""`, `stateDir="/s"`, `autoscaler="karpenter"`,
	`eviction.reclaim=true`, `eviction.capWrites=true`,
	`agent.affinity={"nodeAffinity":{}}`, `agent.priorityClassName="p"`, `agent.securityContext={"runAsGroup":7}`,
	`observer.affinity={"nodeAffinity":{}}`, `observer.priorityClassName="p"`, `observer.securityContext={"runAsGroup":7}`,
	`metrics.open=true`, `metrics.secretName="other"`, `reader.ownNamespace=true`,
}

var flagArgument = regexp.MustCompile(`(?m)^ +- "?(--[^"\n]+)`)

func TestChartValues(t *testing.T) {
	helm := testenv.NeedProgram(t, "helm")
	must(t, noteSources())
	base, err := render(helm, chartBase)
	must(t, err)
	var today []string
	for _, setting := range chartSettings {
		objects, err := render(helm, slices.Concat(chartBase, []string{setting}))
		if err != nil {
			today = append(today, fmt.Sprintf("%s: is refused: %q", setting, err))
			continue
		}
		today = append(today, setting+": is accepted")
		for name := range base {
			if objects[name] == "" {
				today = append(today, setting+": removes "+name)
			}
		}
		for name, text := range objects {
			if text != base[name] {
				today = append(today, setting+": shapes "+name)
			}
			for _, match := range flagArgument.FindAllStringSubmatch(text, -1) {
				if !strings.Contains(base[name], match[0]) {
					today = append(today, setting+": passes "+match[1]+" in "+name)
				}
			}
		}
	}
	keepPromises(t, "chart.txt", append(today, chartDefaults(t)...))
}

// render returns the text of each object, by its kind and name.
func render(helm string, settings []string) (map[string]string, error) {
	cmd := exec.Command(helm, "template", "plimsoll", chart, "--namespace=plimsoll", "--set-json", strings.Join(settings, ","))
	cmd.Env = []string{}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("helm: %w: %s", err, out)
	}
	objects := map[string]string{}
	for text := range strings.SplitSeq(string(out), "\n---\n") {
		var object metav1.PartialObjectMetadata
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			return nil, err
		}
		if object.Kind != "" {
			objects[object.Kind+"/"+object.Name] += strings.TrimSpace(text)
		}
	}
	return objects, nil
}

// chartDefaults leaves out requests and limits, which follow what the program needs.
func chartDefaults(t *testing.T) (lines []string) {
	values, err := yaml.YAMLToJSON([]byte(read(t, chart+"/values.yaml")))
	must(t, err)
	for path, value := range leaves(t, json.RawMessage(values)) {
		path = strings.TrimPrefix(path, ".")
		if !strings.Contains(path, ".resources.") {
			lines = append(lines, path+": default "+value)
		}
		tries := func(setting string) bool {
			key, _, _ := strings.Cut(setting, "=")
			return key == path || strings.Contains(key, ".") && strings.HasPrefix(path, key+".")
		}
		if os.Getenv("RECORD_RELEASE") != "" && !slices.ContainsFunc(slices.Concat(chartBase, chartSettings), tries) {
			t.Errorf("the value %s would go unguarded: add it to chartSettings", path)
		}
	}
	return lines
}
