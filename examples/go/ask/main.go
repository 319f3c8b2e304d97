// Sends its arguments to the router as one request, and prints the answer.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "example.com/expert/gen/expertrouter/v1"
)

func main() {
	address := flag.String("router", "localhost:50051", "the router's address")
	flag.Parse()

	connection, err := grpc.NewClient(*address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20)))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	request := &pb.AskRequest{Text: strings.Join(flag.Args(), " ")}
	reply, err := pb.NewRouterServiceClient(connection).Ask(ctx, request)
	if err != nil {
		log.Fatal(err) // The router did not take the request, or the deadline passed.
	}
	fmt.Println(reply.Answer.Text)
	fmt.Println(reply.Answer.Status, reply.Answer.RouteReason, reply.Answer.TraceId)
}
