// Computes in one method and allocates in another.
public class Churn {
    static long sink;
    static byte[] kept;

    static void compute() {
        for (int round = 0; round < 2000000; round++) sink = sink * 6364136223846793005L + (sink >>> 7);
    }

    static void größe() {
        for (int round = 0; round < 100; round++) kept = new byte[10000];
    }

    public static void main(String[] arguments) {
        for (int round = 0; round < 150; round++) {
            compute();
            größe();
        }
    }
}
