import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Sends ready-made records as fast as Kafka's own producer and the broker take them.
 *
 * <p>The argument is a file of samples, as for bare_producer.c. Each line of input is a job: TOPIC
 * COUNT [PROPERTY=VALUE]... The answer is the seconds from the first record to the last
 * acknowledgement, which leave out connecting.
 */
public class JavaProducer {
    public static void main(String[] arguments) throws Exception {
        ByteBuffer file = ByteBuffer.wrap(Files.readAllBytes(Path.of(arguments[0])));
        List<byte[][]> samples = new ArrayList<>();
        for (file.order(ByteOrder.nativeOrder()); file.hasRemaining(); ) {
            byte[] key = new byte[file.getInt()];
            byte[] value = new byte[file.getInt()];
            file.get(key).get(value);
            samples.add(new byte[][] {key.length > 0 ? key : null, value});
        }

        BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in));
        for (String job; (job = jobs.readLine()) != null; ) {
            System.out.println(run(job.split(" "), samples));
        }
    }

    static double run(String[] job, List<byte[][]> samples) {
        Properties properties = new Properties();
        for (int i = 2; i < job.length; i++) {
            String[] property = job[i].split("=", 2);
            properties.put(property[0], property[1]);
        }
        Callback check = (metadata, error) -> {
            if (error != null) {
                error.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        };

        ByteArraySerializer bytes = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(properties, bytes, bytes)) {
            producer.partitionsFor(job[0]);
            long start = System.nanoTime();
            for (int i = 0, count = Integer.parseInt(job[1]); i < count; i++) {
                byte[][] sample = samples.get(i % samples.size());
                producer.send(new ProducerRecord<>(job[0], sample[0], sample[1]), check);
            }
            producer.flush();
            return (System.nanoTime() - start) / 1e9;
        }
    }
}
