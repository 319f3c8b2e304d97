package example;

import com.google.common.net.HostAndPort;
import com.google.common.net.InetAddresses;
import io.expertrouter.v1.HeartbeatRequest;
import io.expertrouter.v1.HeartbeatResponse;
import io.expertrouter.v1.RegistryServiceGrpc;
import io.grpc.*;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.TimeUnit;

/** What the EXPERT_ROUTER_* variables ask for. */
final class Environment {
  private final String ca = variable("TLS_CA", ""), cert = variable("TLS_CERT", ""), key = variable("TLS_KEY", "");
  private final HostAndPort listen = HostAndPort.fromString(variable("EXPERT_LISTEN", "127.0.0.1:0"));
  private final ManagedChannel router;
  final boolean servesTls = !(cert + key).isEmpty();
  final long drainMillis = (long) (Double.parseDouble(variable("EXPERT_DRAIN_SECONDS", "25")) * 1000);

  Environment() throws IOException {
    var address = HostAndPort.fromString(variable("ADDRESS", "localhost:50051"));
    String serverName = variable("TLS_SERVER_NAME", "");
    ChannelCredentials dialling = InsecureChannelCredentials.create();
    if (servesTls || !(ca + serverName).isEmpty()) {
      var tls = TlsChannelCredentials.newBuilder();
      if (!ca.isEmpty()) tls.trustManager(new File(ca));
      if (servesTls) tls.keyManager(new File(cert), new File(key));
      dialling = tls.build();
    } else {
      checkPlaintext(address);
    }
    var channel = NettyChannelBuilder.forAddress(address.getHost(), address.getPort(), dialling);
    if (!serverName.isEmpty()) channel.overrideAuthority(serverName);
    Metadata headers = new Metadata();
    if (!variable("TOKEN", "").isEmpty()) headers.put(header("authorization"), "Bearer " + variable("TOKEN", ""));
    router = channel.proxyDetector(target -> null).intercept(MetadataUtils.newAttachHeadersInterceptor(headers)).build();
  }

  static Metadata.Key<String> header(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }

  StatusOr<HeartbeatResponse> beat(HeartbeatRequest state, int seconds) {
    try {
      var registry = RegistryServiceGrpc.newBlockingStub(router).withDeadlineAfter(seconds, TimeUnit.SECONDS);
      return StatusOr.fromValue(registry.heartbeat(state));
    } catch (StatusRuntimeException error) {
      router.resetConnectBackoff(); // Or a router that was away for long would be tried only every two minutes.
      return StatusOr.fromStatus(error.getStatus());
    }
  }

  /** With a CA, the router must show a certificate when it calls. */
  NettyServerBuilder serverBuilder() throws IOException {
    ServerCredentials serving = InsecureServerCredentials.create();
    if (servesTls) {
      var tls = TlsServerCredentials.newBuilder().keyManager(new File(cert), new File(key));
      if (!ca.isEmpty()) tls.trustManager(new File(ca)).clientAuth(TlsServerCredentials.ClientAuth.REQUIRE);
      serving = tls.build();
    } else {
      checkPlaintext(listen);
    }
    return NettyServerBuilder.forAddress(new InetSocketAddress(listen.getHost(), listen.getPort()), serving);
  }

  String advertised(int port) {
    return HostAndPort.fromString(variable("EXPERT_ADVERTISE", listen.getHost())).withDefaultPort(port).toString();
  }

  private static void checkPlaintext(HostAndPort address) {
    String host = address.getHost();
    boolean loopback =
        InetAddresses.isInetAddress(host) ? InetAddresses.forString(host).isLoopbackAddress() : host.equals("localhost");
    if (!loopback && !variable("ALLOW_PLAINTEXT", "").matches("(?i)1|true|yes|on")) {
      throw new IllegalArgumentException(
          address + " is not loopback, so it needs TLS: set EXPERT_ROUTER_TLS_CA, _CERT and _KEY, "
              + "or EXPERT_ROUTER_ALLOW_PLAINTEXT=true behind a service mesh.");
    }
  }

  private static String variable(String name, String otherwise) {
    String value = System.getenv().getOrDefault("EXPERT_ROUTER_" + name, "").strip();
    return value.isEmpty() ? otherwise : value;
  }
}
