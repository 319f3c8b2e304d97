// Package starter serves one expert and keeps it registered. Copy it as it is.
package starter

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "example.com/expert/gen/expertrouter/v1"
)

// Work does one task, and calls say with each piece of its answer. The context ends at the deadline, or
// when the caller leaves. An error made by status.Error goes to the router; any other stays in the log.
type Work func(ctx context.Context, task *pb.ExecuteRequest, say func(string) error) (*pb.Result, error)

type instance struct {
	pb.UnimplementedExpertServiceServer
	work     Work
	secret   string
	stopping context.Context
	tracer   trace.Tracer
}

// Serve runs until SIGTERM or Ctrl-C, then lets running calls finish. End the process when it returns.
func Serve(card *pb.Card, work Work) error {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	env, err := openEnvironment(card.Name)
	if err != nil {
		return err
	}
	defer env.close()
	expert := &instance{work: work, secret: rand.Text(), stopping: stopping, tracer: env.traces.Tracer(card.Name)}
	pings := keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}
	server := grpc.NewServer(grpc.Creds(env.serving), grpc.KeepaliveEnforcementPolicy(pings), grpc.MaxRecvMsgSize(16<<20))
	pb.RegisterExpertServiceServer(server, expert)
	go server.Serve(env.listener)

	state := &pb.HeartbeatRequest{
		InstanceId: rand.Text(), Address: env.address, Cards: []*pb.Card{card}, Secret: expert.secret, Tls: env.tls,
	}
	err = keepRegistered(stopping, env, state)
	state.Draining = true
	env.beat(context.Background(), state, 2*time.Second) // If it is not heard, the lease runs out.
	time.Sleep(250 * time.Millisecond)                   // Other replicas hear of it later, and are refused meanwhile.
	draining, drained := context.WithTimeout(context.Background(), env.drainTime)
	go func() { server.GracefulStop(); drained() }()
	<-draining.Done()
	return err
}

func keepRegistered(stopping context.Context, env *environment, state *pb.HeartbeatRequest) error {
	registered, timeout, reported := false, time.Minute, ""
	for pause := time.Duration(0); ; {
		select {
		case <-stopping.Done():
			return nil
		case <-time.After(pause):
		}
		reply, err := env.beat(stopping, state, timeout)
		news := fmt.Sprintf("Not registered, and will keep trying: %v", err)
		pause = time.Second
		switch status.Code(err) {
		case codes.OK:
			registered, timeout, pause = true, 5*time.Second, reply.Interval.AsDuration()
			news = fmt.Sprintf("Serving %s at %s. %s", state.Cards[0].Name, state.Address, strings.Join(reply.Warnings, " "))
		case codes.InvalidArgument, codes.AlreadyExists, codes.Unauthenticated, codes.PermissionDenied:
			if !registered {
				return fmt.Errorf("the router refused this expert: %w", err)
			}
		}
		if news != reported && stopping.Err() == nil {
			log.Print(news)
			reported = news
		}
	}
}

func (expert *instance) Execute(task *pb.ExecuteRequest, stream pb.ExpertService_ExecuteServer) (err error) {
	refuse := func(code codes.Code, why string) error {
		stream.SetTrailer(metadata.Pairs("expert-refusal", "busy"))
		return status.Error(code, why)
	}
	if subtle.ConstantTimeCompare([]byte(header(stream.Context(), "expert-secret")), []byte(expert.secret)) != 1 {
		return refuse(codes.Unauthenticated, "Only the router may call.")
	}
	if expert.stopping.Err() != nil {
		return refuse(codes.Unavailable, "This instance is stopping.")
	}
	ctx, span := startSpan(stream.Context(), expert.tracer, task)
	defer func() { endSpan(span, status.Code(err)) }()
	result, err := expert.work.recovering(ctx, task, func(text string) error {
		return stream.Send(&pb.ExecuteResponse{Piece: &pb.ExecuteResponse_Text{Text: text}})
	})
	switch _, isStatus := status.FromError(err); {
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case !isStatus:
		log.Printf("A task failed (trace_id %s): %v", span.SpanContext().TraceID(), err)
		return status.Error(codes.Internal, "The expert failed. Its own log has the cause.")
	case err != nil || result == nil:
		return err
	}
	return stream.Send(&pb.ExecuteResponse{Piece: &pb.ExecuteResponse_Result{Result: result}})
}

// recovering makes a panic one call's error. In grpc-go it would end the process, and every other call.
func (work Work) recovering(ctx context.Context, task *pb.ExecuteRequest, say func(string) error) (_ *pb.Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work(ctx, task, say)
}

func header(ctx context.Context, name string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",")
}
