import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/**
 * Leaves a share group and a streams group behind.
 *
 * <p>Arguments: {@code CLIENT_PROPERTIES TOPIC STATE_DIRECTORY}. The topic must hold a record.
 */
public final class Leftovers {
    private Leftovers() {}

    public static void main(String[] args) throws Exception {
        var settings = new Properties();
        try (var file = Files.newInputStream(Path.of(args[0]))) {
            settings.load(file);
        }
        try (var admin = Admin.create(settings)) {
            share((Properties) settings.clone(), args[1], admin);
        }
        stream(settings, args[1], args[2]);
    }

    private static void share(Properties settings, String topic, Admin admin) throws Exception {
        settings.put("group.id", "sharers");
        try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (admin.listGroups().valid().get().isEmpty()) {
                consumer.poll(Duration.ofMillis(500));
            }
        }
    }

    private static void stream(Properties settings, String topic, String directory) throws InterruptedException {
        settings.put("application.id", "streamers");
        settings.put("group.protocol", "streams");
        settings.put("state.dir", directory);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        var read = new CountDownLatch(1);
        var topology = new StreamsBuilder();
        topology.stream(topic).foreach((key, value) -> read.countDown());
        var streams = new KafkaStreams(topology.build(), settings);
        streams.start();
        read.await();
        streams.close(CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
    }
}
