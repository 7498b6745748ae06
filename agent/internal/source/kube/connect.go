package kube

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

// ErrNoCluster means that nothing says where the API server is.
var ErrNoCluster = errors.New("no cluster is configured: pass --kubeconfig, set KUBECONFIG or run in a pod")

// A watch says nothing while nothing changes, so only a ping shows that the server has gone. The timeout is long enough for a server
// under load, since every agent that gives up on it lists again.
const pingAfter, pingTimeout = 4 * time.Second, 8 * time.Second

// Connect makes a client as kubectl would: from the given file, else KUBECONFIG, else
// ~/.kube/config, else the pod's service account. It sends no request.
func Connect(kubeconfig string) (*apiclient.Client, error) {
	return connect(kubectlRules(kubeconfig))
}

// ConnectAgent is Connect without ~/.kube/config, so that an agent tried on a workstation does not
// write to whichever cluster its user last worked on.
func ConnectAgent(kubeconfig string) (*apiclient.Client, error) {
	return connect(agentRules(kubeconfig))
}

func kubectlRules(kubeconfig string) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	return rules
}

func agentRules(kubeconfig string) *clientcmd.ClientConfigLoadingRules {
	if kubeconfig != "" || os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != "" {
		return kubectlRules(kubeconfig)
	}
	return &clientcmd.ClientConfigLoadingRules{}
}

func restConfig(rules *clientcmd.ClientConfigLoadingRules) (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoCluster
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.UserAgent = "plimsoll"
	return config, nil
}

func connect(rules *clientcmd.ClientConfigLoadingRules) (*apiclient.Client, error) {
	config, err := restConfig(rules)
	if err != nil {
		return nil, err
	}
	// client-go's default of 5 requests a second is too slow for the observer to label a large cluster's nodes.
	config.QPS, config.Burst = 20, 40
	// client-go shares transports between clients, unless one has its own dialer. The pings must be set on ours alone.
	config.Dial = (&net.Dialer{Timeout: 30 * time.Second}).DialContext
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		if transport, is := next.(*http.Transport); is {
			transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout}
		}
		return evictOnce{next}
	})
	return apiclient.New(*config)
}

// evictOnce keeps client-go from repeating a refused eviction, by hiding the answer's Retry-After header. By the time
// of a repeat the disk may no longer need the eviction. And if client-go slept past the request's deadline, the caller
// would get a timeout, and not know that the pod was left alone.
type evictOnce struct{ next http.RoundTripper }

func (e evictOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := e.next.RoundTrip(request)
	if err == nil && request.Method == http.MethodPost && path.Base(request.URL.Path) == "eviction" {
		response.Header.Del("Retry-After")
	}
	return response, err
}
