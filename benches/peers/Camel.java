import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.camel.Exchange;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.kafka.KafkaConstants;
import org.apache.camel.component.platform.http.vertx.VertxPlatformHttpServer;
import org.apache.camel.component.platform.http.vertx.VertxPlatformHttpServerConfiguration;
import org.apache.camel.impl.DefaultCamelContext;

/** Takes orders on PORT and sends those with an amount, keyed by id, to the Camel endpoint KAFKA_URI. */
public class Camel extends RouteBuilder {
    private static final ObjectMapper JSON = new ObjectMapper();
    private final String kafkaUri;

    private Camel(String kafkaUri) {
        this.kafkaUri = kafkaUri;
    }

    /** Parses the order once. HTTP headers are dropped, or Camel would copy each into the record. */
    private static void readOrder(Exchange exchange) throws Exception {
        var message = exchange.getMessage();
        var text = message.getBody(byte[].class);
        var order = JSON.readTree(text);
        message.getHeaders().clear();
        message.setBody(text);
        if (order.path("amount").doubleValue() > 0) {
            message.setHeader(KafkaConstants.KEY, order.path("orderId").textValue());
        }
    }

    private static void accept(Exchange exchange) {
        var message = exchange.getMessage();
        message.getHeaders().clear();
        message.setHeader(Exchange.HTTP_RESPONSE_CODE, 202);
        message.setBody("{}");
    }

    @Override
    public void configure() {
        from("platform-http:/in/orders")
                .process(Camel::readOrder)
                .filter(header(KafkaConstants.KEY).isNotNull()).to(kafkaUri).end()
                .process(Camel::accept);
    }

    public static void main(String[] arguments) throws Exception {
        var address = new VertxPlatformHttpServerConfiguration();
        address.setBindPort(Integer.parseInt(arguments[0]));
        address.setBindHost("127.0.0.1");
        var camel = new DefaultCamelContext();
        camel.addService(new VertxPlatformHttpServer(address));
        camel.addRoutes(new Camel(arguments[1]));
        camel.start();
        Thread.sleep(Long.MAX_VALUE);
    }
}
