package lab

import (
	"errors"
	"io"
	"math"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// capture runs cmd to its end, and returns all that it printed.
//
// The output goes to files. A pipe has no end while a process that cmd left behind holds it, and a limit on that wait
// drops output whenever the machine is too busy to read the pipe in time.
func capture(cmd *exec.Cmd) Result {
	stdout, err := newOutputFile()
	if err != nil {
		return failedRun(err)
	}
	defer func() { _ = stdout.Close() }()
	stderr, err := newOutputFile()
	if err != nil {
		return failedRun(err)
	}
	defer func() { _ = stderr.Close() }()

	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return failedRun(err)
	}
	printed, stdoutErr := io.ReadAll(io.NewSectionReader(stdout, 0, math.MaxInt64))
	complaints, stderrErr := io.ReadAll(io.NewSectionReader(stderr, 0, math.MaxInt64))
	if err := errors.Join(stdoutErr, stderrErr); err != nil {
		return failedRun(err)
	}
	return Result{string(printed), string(complaints), cmd.ProcessState.ExitCode()}
}

func failedRun(err error) Result { return Result{Stderr: err.Error(), Code: -1} }

// newOutputFile makes a file in memory, since tests fill and freeze disks. It appends, so that processes which
// share it do not write over each other.
func newOutputFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "output")
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_APPEND); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
