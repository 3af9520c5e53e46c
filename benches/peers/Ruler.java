import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Locale;
import software.amazon.event.ruler.Machine;

/**
 * Times Event Ruler on RULES and EVENTS, two files of one JSON value a line. It loads the rules once. Then, for each
 * number of seconds on standard input, it passes over the events for that long and reports its quickest pass.
 */
public class Ruler {
    private static long countMatches(Machine machine, String[] events) throws Exception {
        long total = 0;
        for (var event : events) {
            total += machine.rulesForJSONEvent(event).size();
        }
        return total;
    }

    public static void main(String[] files) throws Exception {
        var rules = Files.readString(Paths.get(files[0])).split("\n");
        var events = Files.readString(Paths.get(files[1])).split("\n");

        long loadNanos = -System.nanoTime();
        var machine = Machine.builder().build();
        int number = 0;
        for (var rule : rules) {
            machine.addRule(Integer.toString(number++), rule);
        }
        loadNanos += System.nanoTime();

        var input = new BufferedReader(new InputStreamReader(System.in));
        for (var line = input.readLine(); line != null; line = input.readLine()) {
            long budget = Long.parseLong(line) * 1_000_000_000L, quickest = Long.MAX_VALUE, matches;
            do {
                long before = System.nanoTime();
                matches = countMatches(machine, events);
                long spent = System.nanoTime() - before;
                quickest = Math.min(quickest, spent);
                budget -= spent;
            } while (budget > 0);
            System.out.println(String.format(Locale.ROOT, "{\"load_s\":%f,\"us_per_event\":%f,\"matches\":%d}",
                    loadNanos / 1e9, quickest / 1e3 / events.length, matches));
        }
    }
}
