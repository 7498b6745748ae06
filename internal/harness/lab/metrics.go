package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/transport"
	summary "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	"k8s.io/utils/ptr"
)

// Metrics is one scrape.
type Metrics struct {
	Text     string
	Families map[string]*dto.MetricFamily
}

// MetricsURL is the agent's endpoint, on its pod's address.
func (l *Lab) MetricsURL() string {
	l.t.Helper()
	pod, err := l.findAgent()
	l.must(err)
	return "http://" + pod.Status.PodIP + ":9731/metrics"
}

// ScrapeToken is the token that the shipped manifests have a scrape show. It is empty before they are applied.
func (l *Lab) ScrapeToken() string {
	// It is kept, so that a test can scrape while the API server is away.
	if l.cluster.scrapeToken.Load() == nil {
		if secret, err := l.Client.CoreV1().Secrets(AgentNamespace).Get(l.t.Context(), "plimsoll-scrape", metav1.GetOptions{}); err == nil && len(secret.Data["token"]) > 0 {
			l.cluster.scrapeToken.Store(new(string(secret.Data["token"])))
		}
	}
	return ptr.Deref(l.cluster.scrapeToken.Load(), "")
}

// ForgetScrapeToken has ScrapeToken read the Secret again.
func (l *Lab) ForgetScrapeToken() { l.cluster.scrapeToken.Store(nil) }

// Scraper is HTTP with ScrapeToken.
func (l *Lab) Scraper() *http.Client {
	client := l.HTTP()
	client.Transport = transport.NewBearerAuthRoundTripper(l.ScrapeToken(), client.Transport)
	return client
}

// Scrape reads the agent's metrics.
func (l *Lab) Scrape() Metrics {
	l.t.Helper()
	return l.ScrapeURL(l.MetricsURL())
}

// ScrapeURL reads metrics from an address in the lab.
func (l *Lab) ScrapeURL(url string) Metrics {
	l.t.Helper()
	metrics, err := l.TryScrape(url)
	l.must(err)
	return metrics
}

// TryScrape is ScrapeURL for an endpoint that may not answer.
func (l *Lab) TryScrape(url string) (Metrics, error) {
	body, err := Get(l.Scraper(), url)
	if err != nil {
		return Metrics{}, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	return Metrics{Text: string(body), Families: families}, err
}

// KubeletSummary fetches the kubelet's own statistics, from /stats/summary.
func (l *Lab) KubeletSummary() (s summary.Summary, err error) {
	body, err := l.Client.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", l.NodeName, "proxy/stats/summary").DoRaw(l.t.Context())
	if err == nil {
		err = json.Unmarshal(body, &s)
	}
	return s, err
}

// Sum adds up the gauges or counters of a name that have the labels, given as name, value, name,
// value. It also says how many series there were.
func (m Metrics) Sum(name string, labels ...string) (sum float64, series int) {
	for _, metric := range m.Families[name].GetMetric() {
		if hasLabels(metric, labels) {
			sum += metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
			series++
		}
	}
	return sum, series
}

func hasLabels(metric *dto.Metric, labels []string) bool {
	for pair := range slices.Chunk(labels, 2) {
		same := func(l *dto.LabelPair) bool { return l.GetName() == pair[0] && l.GetValue() == pair[1] }
		if !slices.ContainsFunc(metric.GetLabel(), same) {
			return false
		}
	}
	return true
}

// Want returns an error unless there are series with the labels, and they add up to want.
func (m Metrics) Want(want float64, name string, labels ...string) error {
	if sum, series := m.Sum(name, labels...); series == 0 || sum != want {
		return fmt.Errorf("%s%q is %v over %d series, want %v", name, labels, sum, series, want)
	}
	return nil
}
