package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"strings"
	"testing"
)

// TestEnumeratedValues holds the words that people's scripts and alerts match on, such as causes, conditions and
// decisions. They are the string constants of the report's package, and the planner's decisions.
func TestEnumeratedValues(t *testing.T) {
	must(t, noteSources())
	var today []string
	for _, constant := range stringConstants(t, "agent/api") {
		today = append(today, constant.literal+": is a value")
	}
	for _, constant := range stringConstants(t, "eviction") {
		if constant.typeName == "Decision" {
			today = append(today, constant.literal+": is a value")
		}
	}
	keepPromises(t, "values.txt", today)
}

type stringConstant struct{ typeName, literal string }

// stringConstants reads the exported string constants in the source of one package.
func stringConstants(t *testing.T, dir string) (found []stringConstant) {
	for _, name := range glob(t, repo+"/"+dir+"/*.go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		must(t, err)
		for node := range ast.Preorder(file) {
			spec, isValue := node.(*ast.ValueSpec)
			if !isValue || len(spec.Values) != 1 || !spec.Names[0].IsExported() {
				continue
			}
			if literal, isLiteral := spec.Values[0].(*ast.BasicLit); isLiteral && literal.Kind == token.STRING {
				constant := stringConstant{literal: literal.Value}
				if named, isNamed := spec.Type.(*ast.Ident); isNamed {
					constant.typeName = named.Name
				}
				found = append(found, constant)
			}
		}
	}
	return found
}
