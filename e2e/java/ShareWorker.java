import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Properties;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Works on a topic as a member of a share group, until its input has a line. It rejects values that begin with "bad",
 * always releases those with "poison", renews those with "slow" once, and accepts the rest.
 *
 * <p>Arguments: {@code BOOTSTRAP GROUP TOPIC ACQUIRE_MODE}. It prints each acknowledgement, after a question mark if
 * it may not have taken effect.
 */
public final class ShareWorker {
    private ShareWorker() {}

    public static void main(String[] args) throws Exception {
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("group.id", args[1]);
        settings.put("share.acknowledgement.mode", "explicit");
        settings.put("share.acquire.mode", args[3]);
        settings.put("max.poll.records", "20");
        var renewed = new HashSet<String>();
        try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[2]));
            while (System.in.available() == 0) {
                var lines = new ArrayList<String>();
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    var value = record.value();
                    var type = AcknowledgeType.ACCEPT;
                    if (value.startsWith("bad")) {
                        type = AcknowledgeType.REJECT;
                    } else if (value.startsWith("poison")) {
                        type = AcknowledgeType.RELEASE;
                    } else if (value.startsWith("slow") && renewed.add(value)) {
                        type = AcknowledgeType.RENEW;
                    }
                    consumer.acknowledge(record, type);
                    lines.add(type.name() + " " + value + " " + record.deliveryCount().orElseThrow());
                }
                var mark = consumer.commitSync().values().stream().allMatch(Optional::isEmpty) ? "" : "?";
                lines.forEach(line -> System.out.println(mark + line));
            }
        }
    }
}
