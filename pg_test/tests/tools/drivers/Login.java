import java.sql.DriverManager;
import java.sql.SQLException;

/** Logs in with pgjdbc. The PG* variables say where and as whom. */
final class Login {
    private Login() {}

    public static void main(String[] arguments) throws SQLException {
        String host = System.getenv("PGHOST");
        String port = System.getenv("PGPORT");
        // pgjdbc reaches a Unix socket only through another library's socket factory.
        String url = host.startsWith("/")
            ? "jdbc:postgresql://localhost:" + port + "/postgres?sslmode=disable"
                + "&socketFactory=org.newsclub.net.unix.AFUNIXSocketFactory$FactoryArg"
                + "&socketFactoryArg=" + host + "/.s.PGSQL." + port
            : "jdbc:postgresql://" + host + ":" + port + "/postgres?sslmode=require";
        DriverManager.getConnection(url, System.getenv("PGUSER"), System.getenv("PGPASSWORD")).close();
    }
}
