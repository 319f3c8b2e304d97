package main

import (
	"context"
	"errors"
	"log"
	"time"

	pb "example.com/expert/gen/expertrouter/v1"
	"example.com/expert/starter"
)

func main() {
	card := &pb.Card{Name: "slow", Description: "Waits.", Examples: []string{"Wait"}, LatencyMs: 1500, Idempotent: true}
	err := starter.Serve(card, func(ctx context.Context, task *pb.ExecuteRequest, say func(string) error) (*pb.Result, error) {
		if task.Text == "Fail" {
			return nil, errors.New("a private cause")
		}
		if task.Text == "Panic" {
			panic("a private cause")
		}
		say("Waiting. ")
		select {
		case <-ctx.Done():
			log.Print("The work stopped.")
			return nil, ctx.Err()
		case <-time.After(1500 * time.Millisecond):
			return nil, say("Done.")
		}
	})
	if err != nil {
		log.Fatal(err)
	}
}
