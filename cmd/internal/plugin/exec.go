package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/charmbracelet/x/term"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

const (
	// maxSilence is how long an agent may take to say its first word. The API server waits far longer for a frozen kubelet.
	maxSilence = 15 * time.Second
	// resizeInterval is how often the terminal's size is read. Windows has no signal for a change.
	resizeInterval = 250 * time.Millisecond
	// exitBySignal is what the runtime adds to the number of a signal that has ended a command.
	exitBySignal = 128
)

// question is one command for the agent of one node.
type question struct {
	node string
	// args follow the program's name, and name is the last of them.
	args []string
	name string
	// about is the object whose Events matter if the agent cannot be asked.
	about corev1.ObjectReference
	// keys is true if the command reads the keyboard.
	keys bool
}

// unreachableError means that the question never came to the agent.
type unreachableError struct{ error }

// ask runs a question's command in its agent's pod, and writes the answer to out.
func (p *plugin) ask(ctx context.Context, q question, out io.Writer) error {
	agents, err := p.findAgents(ctx, q.node)
	if err != nil {
		return err
	}
	agent := agents[q.node]
	if why := agent.notRunning(); why != "" {
		return unreachableError{errors.New(why)}
	}
	// An agent of the first release does not tell the commands in its pod where the host is.
	argv := slices.Concat([]string{"plimsoll"}, q.args, agent.flags("--host-root", "--kubelet-root", "--run-dir", "--state-dir"))
	if p.output == cli.JSON {
		argv = append(argv, "--output=json")
	}
	if q.name != "" {
		argv = append(argv, "--", q.name)
	}
	err = p.execute(ctx, agent, argv, q.keys, out)
	exit, exited := errors.AsType[exec.CodeExitError](err)
	switch {
	case exited && exit.Code == cli.ExitUsage:
		return fmt.Errorf("the agent on node %s (%s) does not take this command, and may be too old for it; it can still answer: kubectl plimsoll status %[1]s",
			q.node, agent.container().Image)
	case exited && exit.Code > exitBySignal:
		return fmt.Errorf("the command was ended on node %s by signal %d, as when the agent's pod restarts; ask again", q.node, exit.Code-exitBySignal)
	case exited:
		return cli.ExitError{Code: exit.Code} // It has said why.
	case apierrors.IsForbidden(err):
		return fmt.Errorf("to ask an agent you need the right to create pods/exec in the namespace %s: %w", agent.Namespace, err)
	}
	return err
}

// execute is kubectl exec. Where out is a terminal the command gets one too, so that it can fit its page and redraw.
func (p *plugin) execute(ctx context.Context, agent agentPod, argv []string, keys bool, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var heard atomic.Bool
	streams := remotecommand.StreamOptions{Stdout: watched{out, &heard}, Stderr: watched{p.notices, &heard}}
	if file, isFile := out.(*os.File); isFile && cli.IsTerminal(file) && p.output == cli.Text {
		streams.Tty, streams.Stderr, streams.TerminalSizeQueue = true, nil, &terminalSizes{done: ctx.Done(), terminal: file}
	}
	if keys && streams.Tty {
		before, err := term.MakeRaw(os.Stdin.Fd())
		if err != nil {
			return fmt.Errorf("read the keyboard: %w", err)
		}
		defer func() { _ = term.Restore(os.Stdin.Fd(), before) }()
		streams.Stdin = os.Stdin
	}
	executor, err := p.newExecutor(agent, &corev1.PodExecOptions{
		Container: agentContainer, Command: argv, Stdin: streams.Stdin != nil, Stdout: true, Stderr: streams.Stderr != nil, TTY: streams.Tty,
	})
	if err != nil {
		return err
	}
	// The executor does not heed its context while it waits to be connected.
	ended := make(chan error, 1)
	go func() { ended <- executor.StreamWithContext(ctx, streams) }()
	for silence := time.After(maxSilence); ; {
		select {
		case <-ctx.Done():
			return errors.New("interrupted")
		case <-silence:
			if !heard.Load() {
				return unreachableError{fmt.Errorf("nothing came through the kubelet in %s", maxSilence)}
			}
		case err := <-ended:
			if _, exited := errors.AsType[exec.CodeExitError](err); err == nil || exited || heard.Load() || ctx.Err() != nil || apierrors.IsForbidden(err) {
				return err
			}
			return unreachableError{err}
		}
	}
}

// newExecutor tries WebSocket and then SPDY, as kubectl does, since a proxy or a role may allow only one of them.
func (p *plugin) newExecutor(agent agentPod, options *corev1.PodExecOptions) (remotecommand.Executor, error) {
	url := p.client.Core.Post().Namespace(agent.Namespace).Resource("pods").Name(agent.Name).SubResource("exec").
		VersionedParams(options, apiclient.Parameters).URL()
	webSocket, webSocketErr := remotecommand.NewWebSocketExecutor(p.config, http.MethodGet, url.String())
	spdy, spdyErr := remotecommand.NewSPDYExecutor(p.config, http.MethodPost, url)
	if err := errors.Join(webSocketErr, spdyErr); err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// watched is a writer that notes whether it has been written to.
type watched struct {
	out   io.Writer
	heard *atomic.Bool
}

func (w watched) Write(data []byte) (int, error) {
	if len(data) > 0 {
		w.heard.Store(true)
	}
	return w.out.Write(data)
}

// terminalSizes gives the executor the terminal's size, and then each change of it.
type terminalSizes struct {
	done     <-chan struct{}
	terminal *os.File
	last     remotecommand.TerminalSize
}

func (t *terminalSizes) Next() *remotecommand.TerminalSize {
	for {
		width, height, err := term.GetSize(t.terminal.Fd())
		if size := (remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}); err == nil && size != t.last {
			t.last = size
			return &size
		}
		select {
		case <-t.done:
			return nil
		case <-time.After(resizeInterval):
		}
	}
}
