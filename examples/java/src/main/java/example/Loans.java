package example;

import io.expertrouter.v1.Card;
import io.expertrouter.v1.ExecuteRequest;
import io.expertrouter.v1.Result;
import io.grpc.Status;
import java.math.BigDecimal;
import java.math.MathContext;
import java.math.RoundingMode;
import java.util.Locale;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** An expert that works out how a loan is repaid. */
public final class Loans {
  private static final Card CARD =
      Card.newBuilder()
          .setName("loans")
          .setDescription("Works out the monthly payment and the yearly balance of a loan or mortgage.")
          .addExamples("What is the monthly payment on a loan of 20,000 at 6% over 3 years?")
          .addExamples("Show the repayment schedule for a mortgage of 300,000 at 4.5% for 25 years")
          .addExamples("If I borrow 5000 at 0% interest for 2 years, what do I pay each month?")
          .addExamples("Amortise 80,000 over 10 years at 3.2% interest")
          .setLatencyMs(200)
          .setIdempotent(true)
          .build();

  private static final String NUMBER = "(?<![\\d.,])(\\d[\\d,]{0,15}(?:\\.\\d{1,4})?)";
  private static final Pattern AMOUNT = Pattern.compile(NUMBER + "(?![.,]?\\w| ?(?:%|year|month))");
  private static final Pattern RATE = Pattern.compile(NUMBER + " ?%");
  private static final Pattern YEARS = Pattern.compile(NUMBER + " ?year");

  private static Result answer(ExecuteRequest task, Consumer<String> say) {
    BigDecimal owed = find(AMOUNT, task), percent = find(RATE, task), years = find(YEARS, task);
    if (owed == null || percent == null || years == null) {
      return Result.newBuilder().setNeedsInput("Which loan? Write it like: 20,000 at 6% over 3 years.").build();
    }
    long months = Math.round(years.doubleValue() * 12);
    if (months < 1 || months > 1200) {
      throw Status.INVALID_ARGUMENT.withDescription("The term must be from a month to 100 years.").asRuntimeException();
    }
    BigDecimal rate = percent.divide(BigDecimal.valueOf(1200), MathContext.DECIMAL128);
    BigDecimal payment = payment(owed, rate, (int) months);
    say.accept(String.format(Locale.ROOT, "%,.2f a month for %d months.", payment, months));
    for (int month = 1; month < months; month++) {
      owed = owed.add(owed.multiply(rate)).subtract(payment).setScale(2, RoundingMode.HALF_EVEN);
      if (month % 12 == 0) {
        say.accept(String.format(Locale.ROOT, "\nAfter year %d: %,.2f owed", month / 12, owed));
      }
    }
    return Result.newBuilder().setData("{\"payment\": " + payment + ", \"months\": " + months + "}").build();
  }

  private static BigDecimal payment(BigDecimal owed, BigDecimal rate, int months) {
    if (rate.signum() == 0) {
      return owed.divide(BigDecimal.valueOf(months), 2, RoundingMode.HALF_EVEN);
    }
    BigDecimal discount = BigDecimal.ONE.add(rate).pow(-months, MathContext.DECIMAL128);
    return owed.multiply(rate).divide(BigDecimal.ONE.subtract(discount), 2, RoundingMode.HALF_EVEN);
  }

  private static BigDecimal find(Pattern pattern, ExecuteRequest task) {
    Matcher found = pattern.matcher(task.getText());
    return found.find() ? new BigDecimal(found.group(1).replace(",", "")) : null;
  }

  public static void main(String[] arguments) throws Exception {
    Starter.serve(CARD, Loans::answer);
  }
}
