import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Writes the numbers from 0 to a topic at acks=all, number n to partition n % partitions.
 *
 * <p>Arguments: {@code BOOTSTRAP TOPIC COUNT RATE [KEY=VALUE...]}. A COUNT of 0 means until standard input ends; a
 * RATE of 0 means as fast as possible. Prints {@code ack PARTITION OFFSET NUMBER} or {@code fail NUMBER REASON} for
 * each record, and at last {@code sent COUNT}.
 */
public final class NumberedProducer {
    private static final PrintStream OUT =
        new PrintStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16));
    private static volatile boolean inputEnded;

    private NumberedProducer() {}

    public static void main(String[] args) {
        String topic = args[1];
        long count = Long.parseLong(args[2]);
        long rate = Long.parseLong(args[3]);
        if (count == 0) {
            inBackground(NumberedProducer::awaitEndOfInput);
        }
        inBackground(NumberedProducer::flushOften);

        long number = 0;
        try (var producer = new KafkaProducer<>(settings(args), new StringSerializer(), new StringSerializer())) {
            int partitions = producer.partitionsFor(topic).size();
            long start = System.nanoTime();
            for (; count == 0 ? !inputEnded : number < count; number++) {
                if (rate > 0) {
                    LockSupport.parkNanos(start + number * 1_000_000_000L / rate - System.nanoTime());
                }
                send(producer, topic, (int) (number % partitions), number);
            }
        }
        OUT.println("sent " + number);
        OUT.flush();
    }

    private static Properties settings(String[] args) {
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("acks", "all");
        settings.put("enable.idempotence", "true");
        for (int i = 4; i < args.length; i++) {
            String[] setting = args[i].split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        return settings;
    }

    private static void send(KafkaProducer<String, String> producer, String topic, int partition, long number) {
        producer.send(new ProducerRecord<>(topic, partition, null, Long.toString(number)), (written, failure) -> {
            if (failure == null) {
                OUT.println("ack " + partition + " " + written.offset() + " " + number);
            } else {
                OUT.println("fail " + number + " " + failure.toString().replace('\n', ' '));
            }
        });
    }

    private static void awaitEndOfInput() {
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (IOException e) {
            System.err.println("Standard input failed, which counts as its end: " + e);
        }
        inputEnded = true;
    }

    /** Lets the reader follow the progress, without a system call for every record. */
    private static void flushOften() {
        while (true) {
            LockSupport.parkNanos(50_000_000);
            OUT.flush();
        }
    }

    private static void inBackground(Runnable work) {
        var thread = new Thread(work);
        thread.setDaemon(true);
        thread.start();
    }
}
