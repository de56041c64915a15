// Code that is compiled while it runs, and relies on faults for its null checks.
public class Churn {
    static int step(int sum, int[] cell) {
        try {
            return (sum * 31 + cell[0]) % 1000003;
        } catch (NullPointerException absent) {
            return sum + 1;
        }
    }

    public static void main(String[] arguments) {
        int sum = 0;
        for (int turn = 1; turn <= 2_000_000; turn++) sum = step(sum, turn % 100_000 == 0 ? null : new int[] {turn});
        System.out.println(sum);
    }
}
