package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestAnUploadStaysCompleteOnceTheServerHasClosedIt(t *testing.T) {
	body, client := io.Pipe()
	must(t, client.Close())
	u := &upload{ReadCloser: body, client: http.NewResponseController(httptest.NewRecorder()), patience: time.Minute}
	_, err := io.ReadAll(u)
	must(t, err)
	must(t, body.Close())
	if _, err := u.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want EOF", err)
	}
}
