package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// maxConfigzBytes is a thousand times what a kubelet answers.
const maxConfigzBytes = 4 << 20

// Configz asks a node's kubelet for its settings, on the kubelet's own port. That needs the right to get nodes/configz. The
// way through the API server would need nodes/proxy, which also allows exec on every node.
//
// The kubelet must show a certificate for the Node's name, signed by the cluster's authority or by one in ownCertificate.
func Configz(ctx context.Context, kubeconfig string, node *corev1.Node, ownCertificate []byte) ([]byte, error) {
	if node == nil {
		return nil, errors.New("the Node, which has its address, has not been read")
	}
	i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	if i < 0 {
		return nil, errors.New("the Node has no InternalIP")
	}
	config, err := restConfig(agentRules(kubeconfig))
	if err != nil {
		return nil, err
	}
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	// The client keeps the agent's credentials. It also trusts the kubelet's own certificate, expects the Node's name
	// in it though it dials an address, and uses no proxy.
	config.CAData, config.CAFile = slices.Concat(config.CAData, []byte("\n"), ownCertificate), ""
	config.ServerName, config.Proxy = node.Name, http.ProxyURL(nil)
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(node.Status.Addresses[i].Address, strconv.Itoa(int(node.Status.DaemonEndpoints.KubeletEndpoint.Port)))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/configz", nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers %s; the agent needs get on nodes/configz, which kubelets honour from 1.33", response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxConfigzBytes))
}
