package starter

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	pb "example.com/expert/gen/expertrouter/v1"
)

// What the EXPERT_ROUTER_* variables ask for.
type environment struct {
	router    *grpc.ClientConn
	listener  net.Listener
	address   string
	tls       bool
	serving   credentials.TransportCredentials
	drainTime time.Duration
	traces    *sdktrace.TracerProvider
}

func variable(name, otherwise string) string {
	return cmp.Or(strings.TrimSpace(os.Getenv("EXPERT_ROUTER_"+name)), otherwise)
}

func openEnvironment(name string) (*environment, error) {
	router, listen := variable("ADDRESS", "localhost:50051"), variable("EXPERT_LISTEN", "127.0.0.1:0")
	config, err := readTLS()
	if err != nil {
		return nil, err
	}
	env := &environment{tls: config.Certificates != nil, serving: insecure.NewCredentials()}
	dialling := insecure.NewCredentials()
	if env.tls || config.RootCAs != nil || config.ServerName != "" {
		dialling = credentials.NewTLS(config)
	} else if err := checkPlaintext(router); err != nil {
		return nil, err
	}
	if env.tls {
		env.serving = credentials.NewTLS(config)
	} else if err := checkPlaintext(listen); err != nil {
		return nil, err
	}
	if env.drainTime, err = time.ParseDuration(variable("EXPERT_DRAIN_SECONDS", "25") + "s"); err != nil {
		return nil, errors.New("EXPERT_ROUTER_EXPERT_DRAIN_SECONDS must be a number of seconds")
	}
	// By default a router that was away for long would be tried only every two minutes.
	soon := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 5 * time.Second}
	soon.Backoff.MaxDelay = time.Second
	env.router, err = grpc.NewClient("passthrough:///"+router,
		grpc.WithTransportCredentials(dialling), grpc.WithConnectParams(soon), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	if env.listener, err = net.Listen("tcp", listen); err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(listen)
	_, port, _ := net.SplitHostPort(env.listener.Addr().String())
	env.address = variable("EXPERT_ADVERTISE", host)
	if _, _, noPort := net.SplitHostPort(env.address); noPort != nil {
		env.address = net.JoinHostPort(strings.Trim(env.address, "[]"), port)
	}
	env.traces, err = newTraces(name)
	return env, err
}

func (env *environment) beat(ctx context.Context, state *pb.HeartbeatRequest, timeout time.Duration) (*pb.HeartbeatResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if token := variable("TOKEN", ""); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	return pb.NewRegistryServiceClient(env.router).Heartbeat(ctx, state)
}

func (env *environment) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	env.traces.Shutdown(ctx)
	env.router.Close()
}

// One configuration serves both ways. With a CA, the router must show a certificate when it calls.
func readTLS() (*tls.Config, error) {
	config := &tls.Config{ServerName: variable("TLS_SERVER_NAME", "")}
	if path := variable("TLS_CA", ""); path != "" {
		pool := x509.NewCertPool()
		if pem, err := os.ReadFile(path); err != nil || !pool.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("EXPERT_ROUTER_TLS_CA: %w", cmp.Or(err, errors.New("not a PEM certificate")))
		}
		config.RootCAs, config.ClientCAs, config.ClientAuth = pool, pool, tls.RequireAndVerifyClientCert
	}
	if cert, key := variable("TLS_CERT", ""), variable("TLS_KEY", ""); cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("EXPERT_ROUTER_TLS_CERT and EXPERT_ROUTER_TLS_KEY: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func checkPlaintext(address string) error {
	host, _, err := net.SplitHostPort(address)
	allowed := slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(variable("ALLOW_PLAINTEXT", "")))
	if err != nil || allowed || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return err
	}
	return fmt.Errorf("%s is not loopback, so it needs TLS: set EXPERT_ROUTER_TLS_CA, _CERT and _KEY, "+
		"or EXPERT_ROUTER_ALLOW_PLAINTEXT=true behind a service mesh", address)
}
