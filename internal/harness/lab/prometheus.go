package lab

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

const prometheusAddress = "127.0.0.1:9090"

// Prometheus is a real one on a node, with the shipped scrape jobs and rules.
type Prometheus struct{ lab *Lab }

// StartPrometheus starts one that scrapes and evaluates at an interval. It runs outside a pod, so it needs a kubeconfig.
func (l *Lab) StartPrometheus(interval time.Duration) Prometheus {
	l.t.Helper()
	jobs, err := os.ReadFile(Repo("deploy", "prometheus.yaml"))
	l.must(err)
	config := strings.Replace(string(jobs), "- role: pod", "- role: pod\n        kubeconfig_file: "+Kubeconfig(), 1) +
		fmt.Sprintf("global: {scrape_interval: %[1]s, evaluation_interval: %[1]s}\nrule_files: [%s]\n", interval, Repo("deploy", "chart", "files", "alerts.yaml"))
	dir := l.TempDir()
	config = strings.Replace(config, "/etc/prometheus/secrets/plimsoll-scrape", dir, 1)
	l.must(os.WriteFile(l.Path(dir, "config.yaml"), []byte(config), 0o600))
	// This stands for the copy of the Secret that the shipped job asks for.
	l.must(os.WriteFile(l.Path(dir, "token"), []byte(l.ScrapeToken()), 0o600))
	l.Background(`exec "$1" --config.file="$2/config.yaml" --storage.tsdb.path="$2/data" --web.listen-address="$3" --log.level=warn`,
		testenv.NeedProgram(l.t, "prometheus"), dir, prometheusAddress)
	return Prometheus{l}
}

func prometheusAPI[T any](p Prometheus, path string) (T, error) {
	var answer struct{ Data T }
	body, err := Get(p.lab.HTTP(), "http://"+prometheusAddress+"/api/v1/"+path)
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer.Data, err
}

// Query returns the labels of each series in the answer.
func (p Prometheus) Query(expr string) (series []map[string]string, _ error) {
	data, err := prometheusAPI[struct {
		Result []struct{ Metric map[string]string }
	}](p, "query?query="+url.QueryEscape(expr))
	for _, result := range data.Result {
		series = append(series, result.Metric)
	}
	return series, err
}

// Alert is one that is pending or firing.
type Alert struct {
	Labels, Annotations map[string]string
	State               string
}

// Alerts returns those that are pending or firing.
func (p Prometheus) Alerts() ([]Alert, error) {
	data, err := prometheusAPI[struct{ Alerts []Alert }](p, "alerts")
	return data.Alerts, err
}
