package main

import (
	"maps"
	"testing"
)

func TestEachWrongEndOfAKeyIsFound(t *testing.T) {
	writes := []tableWrite{
		{"deleted", "1", succeeded}, {"deleted", "", succeeded},
		{"kept", "2", succeeded}, {"kept", "3", succeeded}, {"kept", "4", failed}, {"kept", "5", unknown},
	}
	for _, it := range []struct {
		readCommitted bool
		values        map[string]string
		want          string
	}{
		{true, nil, ""},
		{true, map[string]string{"kept": "5"}, ""},
		{false, map[string]string{"kept": "4"}, ""},
		{true, map[string]string{"kept": "4"}, "G1a"},
		{true, map[string]string{"kept": "2"}, "stale-key"},
		{true, map[string]string{"kept": ""}, "lost-key"},
		{false, map[string]string{"deleted": "1"}, "resurrected-key"},
	} {
		values, kinds := map[string]string{"kept": "3"}, ""
		maps.Copy(values, it.values)
		for _, found := range checkTable(writes, tableReading{1, it.readCommitted, values}) {
			kinds += found.kind
		}
		if kinds != it.want {
			t.Errorf("%v: wanted %q, found %q", it.values, it.want, kinds)
		}
	}
}
