import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * A Kafka Streams application that counts numbers by their last digit, exactly once, and writes every new count.
 *
 * <p>Arguments: {@code BOOTSTRAP INPUT_TOPIC OUTPUT_TOPIC STATE_DIRECTORY [SETTING=VALUE]...}. It runs until it is
 * killed.
 */
public final class DigitCounter {
    private DigitCounter() {}

    public static void main(String[] args) {
        var settings = new Properties();
        settings.put("application.id", "digit-counter");
        settings.put("bootstrap.servers", args[0]);
        settings.put("state.dir", args[3]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("replication.factor", 3);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        for (int index = 4; index < args.length; index++) {
            var setting = args[index].split("=", 2);
            settings.put(setting[0], setting[1]);
        }

        var topology = new StreamsBuilder();
        topology.<String, String>stream(args[1])
            .groupBy((key, number) -> number.substring(number.length() - 1))
            .count(Materialized.as("sums"))
            .toStream()
            .mapValues(count -> Long.toString(count))
            .to(args[2]);
        new KafkaStreams(topology.build(), settings).start();
    }
}
