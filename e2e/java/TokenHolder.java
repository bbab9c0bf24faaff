import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Makes a delegation token, writes a record with it, and ends it. It prints the token's owner, and why the holder is
 * refused another token and then a login.
 *
 * <p>Arguments: {@code BOOTSTRAP JAAS_ENTRY TOPIC}.
 */
public final class TokenHolder {
    private TokenHolder() {}

    public static void main(String[] args) throws Exception {
        try (var owner = Admin.create(settings(args[0], args[1]))) {
            var token = owner.createDelegationToken().delegationToken().get();
            while (!owner.describeDelegationToken().delegationTokens().get().contains(token)) {
                Thread.sleep(10);
            }
            System.out.println(token.tokenInfo().owner());
            var entry = "org.apache.kafka.common.security.scram.ScramLoginModule required tokenauth=true"
                    + " username=\"%s\" password=\"%s\";";
            var asHolder = settings(args[0], entry.formatted(token.tokenInfo().tokenId(), token.hmacAsBase64String()));
            try (var producer = new KafkaProducer<>(asHolder, new StringSerializer(), new StringSerializer())) {
                producer.send(new ProducerRecord<>(args[2], "by token")).get();
            }
            try (var holder = Admin.create(asHolder)) {
                System.out.println(failure(holder.createDelegationToken().delegationToken()));
            }
            owner.renewDelegationToken(token.hmac()).expiryTimestamp().get();
            owner.expireDelegationToken(token.hmac()).expiryTimestamp().get();
            while (!owner.describeDelegationToken().delegationTokens().get().isEmpty()) {
                Thread.sleep(10);
            }
            try (var holder = Admin.create(asHolder)) {
                System.out.println(failure(holder.listTopics().names()));
            }
        }
    }

    private static Map<String, Object> settings(String bootstrap, String entry) {
        return new HashMap<>(Map.of(
                "bootstrap.servers", bootstrap,
                "security.protocol", "SASL_PLAINTEXT",
                "sasl.mechanism", "SCRAM-SHA-256",
                "sasl.jaas.config", entry));
    }

    private static String failure(Future<?> answer) throws InterruptedException {
        try {
            return "none: " + answer.get();
        } catch (ExecutionException failed) {
            return failed.getCause().getClass().getSimpleName();
        }
    }
}
