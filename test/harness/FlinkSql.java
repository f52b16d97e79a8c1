import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs each argument as a statement, in a Flink of its own. Maven Central lacks the SQL client. */
public class FlinkSql {
    public static void main(String[] statements) throws Exception {
        Configuration settings = new Configuration();
        settings.setString("rest.bind-address", "127.0.0.1");
        settings.setString("rest.bind-port", "0");
        settings.setString("jobmanager.bind-host", "127.0.0.1");
        settings.setString("taskmanager.bind-host", "127.0.0.1");
        settings.setString("parallelism.default", "2");
        TableEnvironment tables = TableEnvironment.create(settings);

        for (String statement : statements) {
            // SET is a command of the SQL client: SET 'name' = 'value'.
            if (statement.startsWith("SET ")) {
                String[] parts = statement.split("'");
                tables.getConfig().set(parts[1], parts[3]);
            } else {
                tables.executeSql(statement).await();
            }
        }
    }
}
