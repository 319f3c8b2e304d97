package example;

import io.expertrouter.v1.Card;
import io.grpc.Context;

public final class Slow {
  public static void main(String[] arguments) throws Exception {
    var card = Card.newBuilder().setName("slow").setDescription("Waits.").addExamples("Wait");
    Starter.serve(card.setLatencyMs(1500).setIdempotent(true).build(), (task, say) -> {
      if (task.getText().equals("Fail")) throw new IllegalStateException("a private cause");
      say.accept("Waiting. ");
      for (int tick = 0; tick < 30 && !Context.current().isCancelled(); tick++) Thread.sleep(50);
      if (Context.current().isCancelled()) System.err.println("The work stopped.");
      say.accept("Done.");
      return null;
    });
  }
}
