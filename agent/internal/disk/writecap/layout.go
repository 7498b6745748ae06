package writecap

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf/btf"
)

// layout says where the running kernel keeps the fields of its structs. It collects its errors, so that
// a program can be written straight through and checked once.
type layout struct {
	types *btf.Spec
	err   error
}

// offset returns how many bytes into a struct a field lies.
func (l *layout) offset(structName, field string) int16 {
	bits, found := findField(l.find(structName).Members, field)
	if !found {
		l.err = errors.Join(l.err, fmt.Errorf("struct %s has no field %s", structName, field))
	}
	return int16(bits.Bytes())
}

func (l *layout) size(structName string) int16 {
	return int16(l.find(structName).Size)
}

// arguments returns how many arguments one of the kernel's functions takes.
func (l *layout) arguments(name string) int16 {
	var function *btf.Func
	if err := l.types.TypeByName(name, &function); err != nil {
		l.err = errors.Join(l.err, err)
		return 0
	}
	return int16(len(function.Type.(*btf.FuncProto).Params))
}

// find returns the first struct of a name. Some kernels describe a struct more than once.
func (l *layout) find(name string) *btf.Struct {
	candidates, _ := l.types.AnyTypesByName(name)
	for _, candidate := range candidates {
		if found, ok := candidate.(*btf.Struct); ok {
			return found
		}
	}
	l.err = errors.Join(l.err, fmt.Errorf("there is no struct %s", name))
	return &btf.Struct{}
}

// findField also looks inside unnamed structs and unions, as C does.
func findField(members []btf.Member, name string) (btf.Bits, bool) {
	for _, member := range members {
		if member.Name == name {
			return member.Offset, true
		}
		if member.Name != "" {
			continue
		}
		var inner []btf.Member
		switch group := btf.UnderlyingType(member.Type).(type) {
		case *btf.Struct:
			inner = group.Members
		case *btf.Union:
			inner = group.Members
		}
		if offset, found := findField(inner, name); found {
			return member.Offset + offset, true
		}
	}
	return 0, false
}
