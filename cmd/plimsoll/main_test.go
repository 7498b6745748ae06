package main

import (
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"plimsoll": main})
}

// TestScripts runs the program as a user does. The scripts see none of this process's environment.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits CODE PROGRAM ARGS... runs a program that must end with that code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(ts.Exec("sh", append([]string{"-c", `"$@"; test $? = "$0"`}, args...)...))
			},
			// until PROGRAM ARGS... runs a program until it succeeds.
			"until": func(ts *testscript.TestScript, _ bool, args []string) {
				for deadline := time.Now().Add(testenv.Patience); ts.Exec(args[0], args[1:]...) != nil; time.Sleep(200 * time.Millisecond) {
					if time.Now().After(deadline) {
						ts.Fatalf("%v never succeeded", args)
					}
				}
			},
		},
	})
}

// The agent locks its whole program in memory, and client-go's scheme brings in every API group: 12 MiB on each node.
func TestTheProgramLinksOnlyTheAPIGroupsThatItUses(t *testing.T) {
	if packages := testenv.Run(t, "go", "list", "-deps", "."); strings.Contains(packages, "k8s.io/client-go/kubernetes/scheme") {
		t.Error("something imports k8s.io/client-go/kubernetes/scheme; go mod why finds it")
	}
}
