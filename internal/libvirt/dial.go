package libvirt

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
)

// Credentials are what SSH or TLS needs. go-libvirt's own dialers read only files, hence ours.
type Credentials struct {
	SSHPrivateKey, SSHPassphrase, Password, KnownHosts string
	CACert, ClientCert, ClientKey                      string
	// InsecureSkipVerify accepts any host key or certificate.
	InsecureSkipVerify bool
}

// dialer opens a byte stream to the daemon.
type dialer func(context.Context) (net.Conn, error)

func newDialer(e endpoint, credentials Credentials) (dialer, error) {
	switch e.transport {
	case transportSSH:
		return sshDialer(e, credentials)
	case transportTLS:
		return tlsDialer(e, credentials)
	case transportTCP:
		return func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", e.address)
		}, nil
	default:
		return func(ctx context.Context) (net.Conn, error) {
			c, err := dialFirst(ctx, new(net.Dialer).DialContext, e.sockets)
			if errors.Is(err, fs.ErrPermission) {
				return nil, withKind(ErrUnauthorized, fmt.Errorf("%w; add the user to the libvirt group", err))
			}
			if err != nil {
				return nil, fmt.Errorf("%w; start libvirtd or virtqemud, or name its socket with ?socket=", err)
			}
			// The usual buffer is smaller than one packet of an upload, so that we and the daemon would take turns.
			_ = c.(*net.UnixConn).SetWriteBuffer(4 << 20) // It only costs speed.
			return c, nil
		}, nil
	}
}

// dialFirst connects to the first of the sockets that answers.
func dialFirst(ctx context.Context, dial func(context.Context, string, string) (net.Conn, error), sockets []string) (net.Conn, error) {
	var failures error
	for _, socket := range sockets {
		c, err := dial(ctx, "unix", socket)
		switch {
		case err == nil:
			return c, nil
		case failures == nil:
			failures = err
		default:
			failures = fmt.Errorf("%w, and %w", failures, err)
		}
	}
	return nil, failures
}

func tlsDialer(e endpoint, credentials Credentials) (dialer, error) {
	certificate, err := tls.X509KeyPair([]byte(text(credentials.ClientCert)), []byte(text(credentials.ClientKey)))
	if err != nil {
		return nil, fmt.Errorf("read tls.crt and tls.key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: credentials.InsecureSkipVerify}
	if credentials.CACert != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(text(credentials.CACert))) {
			return nil, errors.New("read ca.crt: it holds no PEM certificate")
		}
	}

	return func(ctx context.Context) (net.Conn, error) {
		c, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", e.address)
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return nil, withKind(ErrUntrusted, fmt.Errorf("%w; put the CA that signed the daemon's certificate in ca.crt, "+
				"and use a host name that the certificate has", err))
		}
		if err != nil {
			return nil, err
		}
		defer context.AfterFunc(ctx, func() { c.Close() })()

		// The daemon sends one byte once it has accepted our certificate, and hangs up otherwise.
		if _, err := io.ReadFull(c, make([]byte, 1)); err != nil {
			c.Close()
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			return nil, withKind(ErrUnauthorized, fmt.Errorf("the daemon refused the client certificate (%w); "+
				"tls.crt must be signed by the daemon's CA and pass its tls_allowed_dn_list", err))
		}
		return c, nil
	}, nil
}

// text undoes what editors and pasting do to a file of lines: a byte order mark, CRLF and indentation.
func text(file string) string {
	var clean strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(file, "\ufeff")) {
		clean.WriteString(strings.TrimSpace(line) + "\n")
	}
	return clean.String()
}
