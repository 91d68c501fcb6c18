package media

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"mime"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/hostlab/cluster-api-provider-hostlab/internal/iso"
)

var key = bytes.Repeat([]byte{1}, KeySize)

// fixture returns content, and the bytes that a client must get for it.
func fixture(t testing.TB) (Content, []byte) {
	want := make([]byte, 400_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	content := Content{Path: filepath.Join(t.TempDir(), "base"), Digest: "sha256:1", Key: key, Overlay: iso.Overlay{
		{Offset: 0, Data: []byte("first")},
		{Offset: 1000, Data: bytes.Repeat([]byte("s3cret"), 30_000)},
		{Offset: 181_000, Data: []byte("adjacent")},
		{Offset: 399_996, Data: []byte("last")},
	}}
	NewWithT(t).Expect(os.WriteFile(content.Path, want, 0o600)).To(Succeed())
	for _, p := range content.Overlay {
		copy(want[p.Offset:], p.Data)
	}
	return content, want
}

func start(t testing.TB, opts Options, tlsConfig *tls.Config) *Server {
	g := NewWithT(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	opts.BaseURL = "http://" + listener.Addr().String()
	if tlsConfig != nil {
		opts.BaseURL = "https://" + listener.Addr().String()
	}
	s, err := NewServer(opts)
	g.Expect(err).NotTo(HaveOccurred())
	ended := make(chan error)
	go func() { ended <- s.Serve(t.Context(), listener, tlsConfig) }()
	t.Cleanup(func() { g.Expect(<-ended).To(Succeed()) })
	return s
}

func publish(t testing.TB, s *Server, id string, content Content) string {
	t.Helper()
	url, err := s.Publish(id, content)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return url
}

type reply struct {
	Status int
	Header http.Header
	Body   []byte
}

func ask(t testing.TB, client *http.Client, method, url, ranges string) reply {
	t.Helper()
	g := NewWithT(t)
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	g.Expect(err).NotTo(HaveOccurred())
	req.Header.Set("Accept-Encoding", "gzip")
	if ranges != "" {
		req.Header.Set("Range", "bytes="+ranges)
	}
	resp, err := client.Do(req)
	g.Expect(err).NotTo(HaveOccurred())
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	g.Expect(err).NotTo(HaveOccurred())
	return reply{resp.StatusCode, resp.Header, body}
}

func get(t testing.TB, url, ranges string) reply {
	t.Helper()
	return ask(t, http.DefaultClient, http.MethodGet, url, ranges)
}

func TestEveryRangeAroundThePatchesIsRight(t *testing.T) {
	g := NewWithT(t)
	content, want := fixture(t)
	url := publish(t, start(t, Options{}, nil), "m", content)

	edges := []int{0, 4, 5, 999, 1000, 1001, 180_999, 181_000, 181_007, 181_008, 399_995, 399_996, 399_999}
	for i, first := range edges {
		for _, last := range edges[i:] {
			r := get(t, url, fmt.Sprintf("%d-%d", first, last))
			g.Expect(r.Status).To(Equal(http.StatusPartialContent))
			g.Expect(bytes.Equal(r.Body, want[first:last+1])).To(BeTrue(), "bytes %d-%d", first, last)
		}
	}
	g.Expect(bytes.Equal(get(t, url, "").Body, want)).To(BeTrue())
	g.Expect(get(t, url, "-4").Body).To(BeEquivalentTo("last"))
	g.Expect(get(t, url, "400000-").Status).To(Equal(http.StatusRequestedRangeNotSatisfiable))

	r := get(t, url, "0-9,990-1009")
	_, params, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	g.Expect(err).NotTo(HaveOccurred())
	parts := multipart.NewReader(bytes.NewReader(r.Body), params["boundary"])
	for _, want := range [][]byte{want[:10], want[990:1010]} {
		part, err := parts.NextPart()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(io.ReadAll(part)).To(Equal(want))
	}
}

func TestHeadTellsTheLengthAndOnlyReadsAreAllowed(t *testing.T) {
	g := NewWithT(t)
	content, _ := fixture(t)
	url := publish(t, start(t, Options{}, nil), "m", content)
	r := ask(t, http.DefaultClient, http.MethodHead, url, "")
	g.Expect(r.Header.Get("Content-Length")).To(Equal("400000"))
	g.Expect(r.Header.Get("Accept-Ranges")).To(Equal("bytes"))
	g.Expect(ask(t, http.DefaultClient, http.MethodPut, url, "").Status).To(Equal(http.StatusMethodNotAllowed))
}

func TestTLSServesTheSameBytes(t *testing.T) {
	issuer := httptest.NewTLSServer(nil)
	defer issuer.Close()
	content, want := fixture(t)
	url := publish(t, start(t, Options{}, issuer.TLS), "m", content)
	NewWithT(t).Expect(bytes.Equal(ask(t, issuer.Client(), http.MethodGet, url, "").Body, want)).To(BeTrue())
}

func TestAURLDependsOnKeyMachineAndContentAlone(t *testing.T) {
	g := NewWithT(t)
	content, _ := fixture(t)
	urlOf := func(key []byte, id string, content Content) string {
		content.Key = key
		s, err := NewServer(Options{BaseURL: "http://[2001:db8::1]:8080/"})
		g.Expect(err).NotTo(HaveOccurred())
		return publish(t, s, id, content)
	}
	url := urlOf(key, "m", content)
	g.Expect(url).To(MatchRegexp(`^http://\[2001:db8::1\]:8080/media/[0-9a-f]{32}\.iso$`))
	moved, _ := fixture(t)
	g.Expect(urlOf(key, "m", moved)).To(Equal(url))

	g.Expect([]string{
		urlOf(make([]byte, KeySize), "m", content),
		urlOf(key, "n", content),
		urlOf(key, "m", Content{Path: content.Path, Digest: "sha256:2", Overlay: content.Overlay}),
		urlOf(key, "m", Content{Path: content.Path, Digest: content.Digest, Overlay: content.Overlay[1:]}),
		urlOf(key, "m", Content{Path: content.Path, Digest: content.Digest, Overlay: content.Overlay, Appendix: []byte("more")}),
	}).NotTo(ContainElement(url))
}

func TestUnknownURLsAreRetriedUntilWarmAndRevokedOnesNever(t *testing.T) {
	g := NewWithT(t)
	content, _ := fixture(t)
	s := start(t, Options{}, nil)
	unknown := "http://" + s.Host() + "/media/0123.iso"
	replaced := publish(t, s, "m", Content{Key: key, Path: content.Path, Digest: content.Digest})
	current, revoked := publish(t, s, "m", content), publish(t, s, "n", content)
	s.Revoke("n")
	statuses := func() (all []int) {
		for _, url := range []string{unknown, replaced, revoked, current} {
			all = append(all, get(t, url, "").Status)
		}
		return all
	}

	g.Expect(statuses()).To(Equal([]int{503, 404, 404, 200}))
	g.Expect(get(t, unknown, "").Header).To(HaveKey("Retry-After"))
	s.MarkWarm()
	g.Expect(statuses()).To(Equal([]int{404, 404, 404, 200}))
	s.Revoke("m")
	publish(t, s, "n", content)
	g.Expect(statuses()).To(Equal([]int{404, 404, 200, 404}))
}

func sparseFile(t testing.TB, size int64) Content {
	content, _ := fixture(t)
	NewWithT(t).Expect(os.Truncate(content.Path, size)).To(Succeed())
	return content
}

func TestRevokingCutsATransferUnderWay(t *testing.T) {
	g := NewWithT(t)
	s := start(t, Options{}, nil)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, publish(t, s, "m", sparseFile(t, 8<<30)), nil)
	g.Expect(err).NotTo(HaveOccurred())
	resp, err := http.DefaultClient.Do(req)
	g.Expect(err).NotTo(HaveOccurred())
	defer resp.Body.Close()

	s.Revoke("m")
	_, err = io.Copy(io.Discard, resp.Body)
	g.Expect(err).To(MatchError(io.ErrUnexpectedEOF))
}

func TestActivityCountsBytesSentAndSurvivesPublishingAgain(t *testing.T) {
	g := NewWithT(t)
	content, _ := fixture(t)
	began := time.Unix(1000, 0)
	clock := clocktesting.NewFakePassiveClock(began)
	s := start(t, Options{Clock: clock}, nil)
	activity := func() Activity {
		a, published := s.Activity("m")
		g.Expect(published).To(BeTrue())
		return a
	}

	url := publish(t, s, "m", content)
	ask(t, http.DefaultClient, http.MethodHead, url, "")
	get(t, url, "999999-")
	g.Expect(activity().Fetched()).To(BeFalse())

	get(t, url, "0-99")
	clock.SetTime(began.Add(time.Hour))
	publish(t, s, "m", content)
	get(t, url, "")
	g.Eventually(activity).Should(Equal(Activity{FirstFetch: began, LastFetch: began.Add(time.Hour), BytesServed: 400_100}))

	content.Digest = "sha256:2"
	publish(t, s, "m", content)
	g.Expect(activity()).To(BeZero())
}

func TestLogsNameTheMachineAndNeverTheToken(t *testing.T) {
	g := NewWithT(t)
	var log strings.Builder
	s, err := NewServer(Options{
		BaseURL: "http://192.0.2.1",
		Log:     funcr.New(func(_, line string) { log.WriteString(line) }, funcr.Options{Verbosity: 10}),
	})
	g.Expect(err).NotTo(HaveOccurred())
	content, _ := fixture(t)
	url := publish(t, s, "machine-7", content)
	g.Expect(os.Remove(content.Path)).To(Succeed())

	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	g.Expect(w.Code).To(Equal(http.StatusServiceUnavailable))
	g.Expect(log.String()).To(And(ContainSubstring("machine-7"), ContainSubstring("Cannot open"), Not(ContainSubstring(path.Base(url)[:32]))))
}

// fileCounter counts the bytes that reach it in the one shape that package net sends by sendfile.
type fileCounter struct {
	*httptest.ResponseRecorder
	fromFile int64
}

func (w *fileCounter) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok {
		if _, ok := limited.R.(*os.File); ok {
			w.fromFile += limited.N
		}
	}
	return io.Copy(w.ResponseRecorder, r)
}

func TestUnpatchedBytesAreHandedOverAsAFile(t *testing.T) {
	content, want := fixture(t)
	s := start(t, Options{}, nil)
	w := &fileCounter{ResponseRecorder: httptest.NewRecorder()}
	s.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, publish(t, s, "m", content), nil))
	unpatched := len(want)
	for _, p := range content.Overlay {
		unpatched -= len(p.Data)
	}
	NewWithT(t).Expect(w.fromFile).To(BeEquivalentTo(unpatched))
}

func TestAWeakKeyIsRefused(t *testing.T) {
	content, _ := fixture(t)
	content.Key = key[1:]
	_, err := start(t, Options{}, nil).Publish("m", content)
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("needs 32")))
}

func TestOptionsThatGiveUnusableURLsAreRefused(t *testing.T) {
	for _, opts := range []Options{
		{BaseURL: "192.0.2.1:8080"},
		{BaseURL: "http://:8080"},
		{BaseURL: "http://user:password@192.0.2.1"},
		{BaseURL: "http://192.0.2.1/?a=b"},
		{BaseURL: "http://192.0.2.1/" + strings.Repeat("x", 200)},
	} {
		_, err := NewServer(opts)
		NewWithT(t).Expect(err).To(HaveOccurred(), opts.BaseURL)
	}
}

// BMCs keep these URLs across an upgrade, so no release may change them.
func TestURLsAreStable(t *testing.T) {
	g := NewWithT(t)
	s, err := NewServer(Options{BaseURL: "http://192.0.2.1"})
	g.Expect(err).NotTo(HaveOccurred())
	content, _ := fixture(t)
	content.Overlay = iso.Overlay{{Offset: 2048, Data: []byte("hi")}}
	g.Expect(publish(t, s, "one", content)).To(Equal("http://192.0.2.1/media/94b0dd6d5d3e995a6fb848edcc69dc1a.iso"))
	content.Appendix, content.Extension = []byte("config"), ".bfb"
	g.Expect(publish(t, s, "one", content)).To(Equal("http://192.0.2.1/media/2ed9e82548f49135bcd0c7591a039c46.bfb"))
	g.Expect(s.PartURL("one", key)).To(Equal("http://192.0.2.1/media/795d22b39837ae3b488eafd7297d932c.img"))
}
