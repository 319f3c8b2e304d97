package example;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.expertrouter.v1.*;
import io.grpc.*;
import io.grpc.Status.Code;
import io.grpc.stub.StreamObserver;
import io.opentelemetry.api.trace.Span;
import java.security.MessageDigest;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.function.Consumer;

/** Serves one expert and keeps it registered. Copy it as it is. */
final class Starter implements ExpertServiceGrpc.AsyncService, ServerInterceptor {
  /**
   * Does one task, and gives {@code say} each piece of its answer. At the deadline, or when the caller
   * leaves, {@code Context.current()} is cancelled and {@code say} throws. A StatusRuntimeException
   * goes to the router; any other stays in the log.
   */
  interface Work {
    Result answer(ExecuteRequest task, Consumer<String> say) throws Exception;
  }

  private static final Set<Code> NEEDS_A_PERSON =
      Set.of(Code.INVALID_ARGUMENT, Code.ALREADY_EXISTS, Code.UNAUTHENTICATED, Code.PERMISSION_DENIED);
  private static final Context.Key<Metadata> HEADERS = Context.key("headers");

  private final Environment environment = new Environment();
  private final String secret = UUID.randomUUID().toString();
  private final CountDownLatch stopping = new CountDownLatch(1);
  private final Work work;
  private final Tracing tracing;

  private Starter(Card card, Work work) throws Exception {
    this.work = work;
    tracing = new Tracing(card.getName());
  }

  /** Runs until SIGTERM or Ctrl-C, then lets running calls finish. */
  static void serve(Card card, Work work) throws Exception {
    new Starter(card, work).run(card);
  }

  private void run(Card card) throws Exception {
    Server server =
        environment.serverBuilder()
            .addService(ServerInterceptors.intercept(ExpertServiceGrpc.bindService(this), this))
            .permitKeepAliveTime(1, SECONDS).permitKeepAliveWithoutCalls(true).maxInboundMessageSize(16 << 20)
            .build().start();
    var state =
        HeartbeatRequest.newBuilder().setInstanceId(UUID.randomUUID().toString()).addCards(card).setSecret(secret)
            .setAddress(environment.advertised(server.getPort())).setTls(environment.servesTls);
    var drained = new CompletableFuture<Void>();
    var beating = Context.current().withCancellation();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> { stopping.countDown(); beating.close(); drained.join(); }));
    try {
      beating.call(() -> keepRegistered(state.build()));
      environment.beat(state.setDraining(true).build(), 2); // If it is not heard, the lease runs out.
      Thread.sleep(250); // Other replicas hear of it later, and are refused meanwhile.
      server.shutdown().awaitTermination(environment.drainMillis, MILLISECONDS);
      tracing.flush();
    } finally {
      server.shutdownNow();
      drained.complete(null);
    }
  }

  private Void keepRegistered(HeartbeatRequest state) throws InterruptedException {
    boolean registered = false;
    String reported = "";
    for (long pause = 0; !stopping.await(pause, MILLISECONDS); ) {
      StatusOr<HeartbeatResponse> reply = environment.beat(state, registered ? 5 : 60);
      String news = "Not registered, and will keep trying: " + reply.getStatus().getDescription();
      pause = 1000;
      if (reply.hasValue()) {
        registered = true;
        pause = reply.getValue().getInterval().getSeconds() * 1000 + reply.getValue().getInterval().getNanos() / 1_000_000;
        String warnings = String.join(" ", reply.getValue().getWarningsList());
        news = "Serving " + state.getCards(0).getName() + " at " + state.getAddress() + ". " + warnings;
      } else if (!registered && NEEDS_A_PERSON.contains(reply.getStatus().getCode())) {
        throw new IllegalStateException("The router refused this expert: " + reply.getStatus().getDescription());
      }
      if (!news.equals(reported) && stopping.getCount() > 0) System.err.println(news);
      reported = news;
    }
    return null;
  }

  @Override
  public <Q, R> ServerCall.Listener<Q> interceptCall(ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
    String given = String.valueOf(headers.get(Environment.header("expert-secret")));
    boolean fromRouter = MessageDigest.isEqual(given.getBytes(UTF_8), secret.getBytes(UTF_8));
    if (fromRouter && stopping.getCount() > 0) {
      return Contexts.interceptCall(Context.current().withValue(HEADERS, headers), call, headers, next);
    }
    Metadata trailers = new Metadata();
    trailers.put(Environment.header("expert-refusal"), "busy");
    call.close(fromRouter ? Status.UNAVAILABLE.withDescription("This instance is stopping.")
        : Status.UNAUTHENTICATED.withDescription("Only the router may call."), trailers);
    return new ServerCall.Listener<>() {};
  }

  @Override
  public void execute(ExecuteRequest task, StreamObserver<ExecuteResponse> reply) {
    Span span = tracing.startSpan(HEADERS.get(), task);
    Status ending = Status.OK;
    try (var current = span.makeCurrent()) {
      Result result = work.answer(task, text -> {
        if (Context.current().isCancelled()) throw Status.CANCELLED.asRuntimeException();
        reply.onNext(ExecuteResponse.newBuilder().setText(text).build());
      });
      if (result != null) reply.onNext(ExecuteResponse.newBuilder().setResult(result).build());
    } catch (StatusRuntimeException refused) {
      ending = refused.getStatus();
    } catch (Exception error) {
      System.err.println("A task failed (trace_id " + span.getSpanContext().getTraceId() + "):");
      error.printStackTrace();
      ending = Status.INTERNAL.withDescription("The expert failed. Its own log has the cause.");
    }
    Tracing.endSpan(span, ending.getCode());
    if (ending.isOk()) reply.onCompleted();
    else reply.onError(ending.asException());
  }
}
