// What count.c does, with HdrHistogram at two significant digits, which is within 0.8%.
// Usage: java HdrCount.java FILE REPEATS doubles|longs
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.HdrHistogram.DoubleHistogram;
import org.HdrHistogram.Histogram;

public class HdrCount {
    static void record(DoubleHistogram histogram, double[] values) {
        for (double value : values)
            histogram.recordValue(value);
    }

    static void record(Histogram histogram, long[] values) {
        for (long value : values)
            histogram.recordValue(value);
    }

    public static void main(String[] arguments) throws Exception {
        byte[] bytes = Files.readAllBytes(Path.of(arguments[0]));
        double[] doubles = new double[bytes.length / Double.BYTES];
        ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder()).asDoubleBuffer().get(doubles);
        // Its fastest form takes whole numbers, here of microseconds, and a fixed range.
        long[] longs = Arrays.stream(doubles).mapToLong(value -> (long) (value * 1e6)).toArray();
        int repeats = Integer.parseInt(arguments[1]);
        boolean takesLongs = arguments[2].equals("longs");
        while (System.in.read() == '\n') {
            long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
            Histogram ofLongs = new Histogram(1L << 42, 2);
            DoubleHistogram ofDoubles = new DoubleHistogram(1L << 32, 2);
            for (int i = 0; i < repeats; i++) {
                if (takesLongs)
                    record(ofLongs, longs);
                else
                    record(ofDoubles, doubles);
            }
            long nanoseconds = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start;
            long count = ofLongs.getTotalCount() + ofDoubles.getTotalCount();
            if (count != (long) repeats * doubles.length)
                throw new AssertionError(count);
            System.out.println(count * 1e9 / nanoseconds);
        }
    }
}
